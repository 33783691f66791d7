//! The commands that the clients send, and what one Redis would answer.

use std::collections::BTreeMap;

use porcupine_rs::{Model, Operation};

/// Keys are checked one by one. The commands of each type have their own keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub usize);

/// A command for one key. All values are numbers.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// `GET`.
    Get,
    /// `SET`.
    Set(u64),
    /// A script that sets the key only if it has the old value.
    CompareAndSet {
        /// What it must hold.
        old: u64,
        /// What it holds afterwards.
        new: u64,
    },
    /// `INCR`.
    Increment,
    /// `RPUSH`.
    Push(u64),
    /// `LPOP`.
    Pop,
    /// `LRANGE` of the whole list.
    Range,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub key: Key,
    pub command: Command,
    /// `None` if the outcome is unknown.
    pub reply: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Redis;

const NULL: &str = "$-1";
const COMPARE_AND_SET: &str = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end \
                               redis.call('SET', KEYS[1], ARGV[2]) return 1";

impl Command {
    pub(super) fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::Range)
    }

    pub(super) fn arguments(self, Key(number): Key) -> Vec<String> {
        let string = format!("string:{number}");
        let list = format!("list:{number}");
        match self {
            Self::Get => vec!["GET".into(), string],
            Self::Set(value) => vec!["SET".into(), string, value.to_string()],
            Self::CompareAndSet { old, new } => {
                let script = ["EVAL", COMPARE_AND_SET, "1"].map(String::from);
                [script, [string, old.to_string(), new.to_string()]].concat()
            }
            Self::Increment => vec!["INCR".into(), string],
            Self::Push(value) => vec!["RPUSH".into(), list, value.to_string()],
            Self::Pop => vec!["LPOP".into(), list],
            Self::Range => vec!["LRANGE".into(), list, "0".into(), "-1".into()],
        }
    }

    fn is_for_list(self) -> bool {
        matches!(self, Self::Push(_) | Self::Pop | Self::Range)
    }

    /// `values` holds a list's items, or a string's one value. Returns the reply.
    fn apply(self, values: &mut Vec<u64>) -> String {
        match self {
            Self::Get => values.first().map_or(NULL.into(), u64::to_string),
            Self::Set(value) => {
                *values = vec![value];
                "+OK".into()
            }
            Self::CompareAndSet { old, new } if *values == [old] => {
                *values = vec![new];
                ":1".into()
            }
            Self::CompareAndSet { .. } => ":0".into(),
            Self::Increment => {
                *values = vec![values.first().unwrap_or(&0) + 1];
                format!(":{}", values[0])
            }
            Self::Push(value) => {
                values.push(value);
                format!(":{}", values.len())
            }
            Self::Pop if values.is_empty() => NULL.into(),
            Self::Pop => values.remove(0).to_string(),
            Self::Range => {
                format!("[{}]", values.iter().map(u64::to_string).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

impl Model for Redis {
    type State = Vec<u64>;
    type Op = Call;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for operation in history {
            let Call { key, command, .. } = operation.op;
            by_key.entry((key, command.is_for_list())).or_default().push(operation.clone());
        }
        by_key.into_values().collect()
    }

    fn init() -> Vec<u64> {
        Vec::new()
    }

    fn step(before: &Vec<u64>, call: &Call) -> (bool, Vec<u64>) {
        let mut after = before.clone();
        let expected = call.command.apply(&mut after);
        (call.reply.as_ref().is_none_or(|reply| *reply == expected), after)
    }
}
