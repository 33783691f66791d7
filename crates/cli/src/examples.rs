//! The examples in each command's help.

use clap::Command;

/// Each goes to the command that it calls. In this order, all but the servers can be run one after another.
const EXAMPLES: &str = include_str!("examples.txt");

pub fn add_to(command: Command) -> Command {
    command.mut_subcommands(|below| add_below("sealstone", below))
}

fn add_below(parent: &str, command: Command) -> Command {
    let words = format!("{parent} {}", command.get_name());
    let lines = EXAMPLES.lines().filter(|line| line.contains(&format!("{words} ")));
    let help = lines.fold("Examples:".to_owned(), |help, line| format!("{help}\n  {line}"));
    command.after_help(help).mut_subcommands(|below| add_below(&words, below))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let mut commands = Vec::from_iter(crate::arguments::command().get_subcommands().cloned());
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("sealstone"), "{} has no example", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
        // The others are run, by the test of the manual.
        for line in EXAMPLES.lines().skip_while(|line| !line.contains(" serve ")) {
            let line = line.replace("$(cat sealstone.measurement)", "00");
            crate::arguments::command().try_get_matches_from(shlex::split(&line).unwrap()).unwrap();
        }
    }
}
