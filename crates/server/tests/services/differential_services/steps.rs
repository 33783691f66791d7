//! The steps of a run. They follow from the seed alone, so that any part of them can be replayed.

use std::fmt;

use super::template::{Family, families};
use super::words::{Command, Words};

/// The RESP version of each connection.
pub const PROTOCOLS: [u8; 3] = [2, 3, 2];

/// The scripts that run their arguments as a command. The last gets its reply in RESP3.
pub const WRAPPERS: [&str; 3] = [
    "return redis.call(unpack(ARGV))",
    "return redis.pcall(unpack(ARGV))",
    "redis.setresp(3) return redis.pcall(unpack(ARGV))",
];

#[derive(Clone)]
pub enum Step {
    Send { connection: usize, commands: Vec<Command> },
    FlushStore,
    CompactStore,
}

/// How a command's replies are compared.
#[derive(PartialEq)]
pub enum Check {
    Equal,
    /// It is repeated to the end of the scan, and then the items are compared. It is sent alone.
    WholeScan,
    /// The server's choice must be one that Redis could have made. It is sent alone.
    ValidChoice,
}

struct Generator {
    families: Vec<Family>,
    words: Words,
}

pub fn random(seed: u64, count: usize) -> Vec<Step> {
    // With few families, their keys get far from empty. Each seed's number picks one, so all are run.
    let mut words = Words::new(seed);
    let all = families();
    let certain = all[seed as usize % all.len()].name;
    let is_chosen = |family: &Family| family.name == certain || words.rng.u8(..3) == 0;
    let families = all.into_iter().filter(is_chosen).collect();

    let mut generator = Generator { families, words };
    (0..count).map(|_| generator.step()).collect()
}

pub fn name(command: &[Vec<u8>]) -> String {
    String::from_utf8_lossy(&command[0]).to_uppercase()
}

pub fn check_of(command: &Command) -> Check {
    match &*name(command) {
        "SCAN" | "HSCAN" | "SSCAN" | "ZSCAN" => Check::WholeScan,
        "RANDOMKEY" | "HRANDFIELD" | "SRANDMEMBER" | "SPOP" | "ZRANDMEMBER" => Check::ValidChoice,
        _ => Check::Equal,
    }
}

impl Generator {
    fn step(&mut self) -> Step {
        let commands = match self.words.rng.u8(..200) {
            0..3 => return Step::FlushStore,
            3 => return Step::CompactStore,
            4..30 => self.transaction(),
            30..80 => self.pipeline(),
            _ => vec![self.command()],
        };
        Step::Send { connection: self.words.rng.usize(..PROTOCOLS.len()), commands }
    }

    fn transaction(&mut self) -> Vec<Command> {
        let mut commands = vec![vec!["MULTI".into()]];
        commands.extend(self.pipeline());
        let last_words: &[&str] = match self.words.rng.u8(..20) {
            0 => &["DISCARD"],
            1 => &["MULTI", "EXEC"],
            _ => &["EXEC"],
        };
        commands.extend(last_words.iter().map(|word| vec![word.as_bytes().into()]));
        commands
    }

    fn pipeline(&mut self) -> Vec<Command> {
        let commands = (0..self.words.rng.usize(..10)).map(|_| self.command());
        commands.filter(|command| check_of(command) == Check::Equal).collect()
    }

    fn command(&mut self) -> Command {
        let rng = &mut self.words.rng;
        let mut family = rng.choice(&self.families).unwrap();
        // These commands hide or remove all keys, so they must be rare.
        for _ in 0..2 {
            if family.name == "databases" {
                family = rng.choice(&self.families).unwrap();
            }
        }
        let command = rng.choice(&family.templates).unwrap().command(&mut self.words);

        let has_scripts = self.families.iter().any(|family| family.name == "scripts");
        if has_scripts && check_of(&command) == Check::Equal && self.words.rng.u8(..5) == 0 {
            // In RESP3 these reply with maps, which a Lua table keeps in no promised order.
            let has_maps = matches!(&*name(&command), "LCS" | "XINFO" | "XREAD" | "XREADGROUP");
            let wrappers = if has_maps { &WRAPPERS[..2] } else { &WRAPPERS };
            let script = *self.words.rng.choice(wrappers).unwrap();
            return [vec!["EVAL".into(), script.into(), "0".into()], command].concat();
        }
        command
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FlushStore => f.write_str("flush the store"),
            Self::CompactStore => f.write_str("compact the store"),
            Self::Send { connection, commands } => {
                let commands: Vec<_> = commands.iter().map(|command| show(command)).collect();
                write!(
                    f,
                    "client {connection}, RESP{}: {}",
                    PROTOCOLS[*connection],
                    commands.join("; ")
                )
            }
        }
    }
}

/// Shortens long arguments and long commands.
pub fn show(command: &[Vec<u8>]) -> String {
    let show_word = |word: &Vec<u8>| match word.len() {
        250.. => {
            format!("<{} bytes, the last {}>", word.len(), word[word.len() - 1].escape_ascii())
        }
        1.. if word.iter().all(u8::is_ascii_graphic) => String::from_utf8_lossy(word).into(),
        _ => format!("\"{}\"", word.escape_ascii()),
    };
    let mut words: Vec<_> = command.iter().take(30).map(show_word).collect();
    if command.len() > words.len() {
        words.push(format!("<{} more>", command.len() - words.len()));
    }
    words.join(" ")
}
