//! Turns a line of `templates.txt` into a random command. Spaces separate all of these:
//!
//! | Syntax | Meaning |
//! |---|---|
//! | `<name>` | A word from `words.rs` |
//! | `( A \| B )` | One of the alternatives |
//! | `[ A ]` | `A` or nothing |
//! | `{ A }` | `A`, one to three times |

use super::words::{Command, Words};

pub struct Family {
    pub name: &'static str,
    pub templates: Vec<Template>,
}

pub struct Template {
    parts: Vec<Part>,
    may_be_made_wrong: bool,
}

enum Part {
    Word(&'static str),
    Choice(Vec<Vec<Part>>),
    Repeat(Vec<Part>),
}

pub fn families() -> Vec<Family> {
    let parse_family = |text: &'static str| {
        let mut lines = text.lines().filter(|line| !line.is_empty());
        Family { name: lines.next().unwrap(), templates: lines.map(Template::parse).collect() }
    };
    include_str!("templates.txt").split("\n= ").skip(1).map(parse_family).collect()
}

impl Template {
    fn parse(line: &'static str) -> Self {
        let mut tokens = line.trim_start_matches('!').split(' ');
        let parts = parse_alternatives(&mut tokens).remove(0);
        Self { parts, may_be_made_wrong: !line.starts_with('!') }
    }

    pub fn command(&self, words: &mut Words) -> Command {
        let mut command = Command::new();
        expand(&self.parts, words, &mut command);
        if self.may_be_made_wrong && words.rng.u8(..12) == 0 {
            make_wrong(&mut command, words);
        }
        if words.rng.u8(..8) == 0 {
            command[0].make_ascii_lowercase();
        }
        command
    }
}

/// Reads up to the closing bracket, or to the end.
fn parse_alternatives(tokens: &mut dyn Iterator<Item = &'static str>) -> Vec<Vec<Part>> {
    let mut alternatives = vec![Vec::new()];
    while let Some(token) = tokens.next() {
        let part = match token {
            ")" | "]" | "}" => break,
            "|" => {
                alternatives.push(Vec::new());
                continue;
            }
            "(" => Part::Choice(parse_alternatives(tokens)),
            "[" => Part::Choice(vec![parse_alternatives(tokens).remove(0), Vec::new()]),
            "{" => Part::Repeat(parse_alternatives(tokens).remove(0)),
            word => Part::Word(word),
        };
        alternatives.last_mut().unwrap().push(part);
    }
    alternatives
}

fn expand(parts: &[Part], words: &mut Words, command: &mut Command) {
    for part in parts {
        match part {
            Part::Word(word) if word.starts_with('<') => command.extend(words.draw(word)),
            Part::Word(word) => command.push(word.as_bytes().into()),
            Part::Choice(alternatives) => {
                expand(words.rng.choice(alternatives).unwrap(), words, command)
            }
            Part::Repeat(parts) => {
                for _ in 0..words.rng.usize(1..=3) {
                    expand(parts, words, command);
                }
            }
        }
    }
}

/// Removes, repeats, replaces or adds one argument.
fn make_wrong(command: &mut Command, words: &mut Words) {
    let junk = words.draw("<junk>").remove(0);
    let Some(at) = words.rng.choice(1..command.len()) else { return command.push(junk) };
    match words.rng.u8(..6) {
        0 => drop(command.remove(at)),
        1 => command.insert(at, command[at].clone()),
        2 => command.push(junk),
        // Junk in place of the first key would make a key that follows no rule of the templates.
        _ if at == 1 => command.truncate(2),
        _ => command[at] = junk,
    }
}
