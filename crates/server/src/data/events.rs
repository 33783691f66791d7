//! What commands have done to keys. Watches, blocked clients and keyspace notifications all go by this.

use std::fmt;

use super::key::Key;
use super::record::Kind;

/// The letters of `notify-keyspace-events`, in the order in which Redis shows them.
const LETTERS: &str = "g$lshzxetdnKE";
/// The letters that `A` stands for.
const ALL_LETTERS: &str = "g$lshzxetd";

pub(crate) struct Event {
    pub key: Key,
    pub class: EventClass,
    /// As a keyspace notification gives it.
    pub name: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EventClass {
    /// A command for any type, such as `DEL`.
    Generic,
    Of(Kind),
    Expired,
    New,
}

/// Which events are published, and on which channels. It has a bit for each of the [`LETTERS`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct EventFilter(u16);

impl EventFilter {
    pub const SYNTAX: &str = "Invalid event class character. Use 'Ag$lshzxeKEtdn'.";

    pub fn parse(letters: &[u8]) -> Option<Self> {
        let mut bits = 0;
        for letter in letters {
            bits |= match letter {
                b'A' => (1 << ALL_LETTERS.len()) - 1,
                _ => 1 << LETTERS.find(char::from(*letter))?,
            };
        }
        Some(Self(bits))
    }

    #[inline]
    pub fn wants(self, class: EventClass) -> bool {
        if self.0 == 0 {
            return false;
        }
        let letter = match class {
            EventClass::Generic => 'g',
            EventClass::Of(Kind::String) => '$',
            EventClass::Of(Kind::List) => 'l',
            EventClass::Of(Kind::Set) => 's',
            EventClass::Of(Kind::Hash) => 'h',
            EventClass::Of(Kind::SortedSet) => 'z',
            EventClass::Of(Kind::Stream) => 't',
            EventClass::Expired => 'x',
            EventClass::New => 'n',
        };
        self.has(letter) && (self.wants_keyspace_channel() || self.wants_keyevent_channel())
    }

    pub fn wants_keyspace_channel(self) -> bool {
        self.has('K')
    }

    pub fn wants_keyevent_channel(self) -> bool {
        self.has('E')
    }

    fn has(self, letter: char) -> bool {
        LETTERS.find(letter).is_some_and(|bit| self.0 >> bit & 1 == 1)
    }
}

impl fmt::Display for EventFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = String::from_iter(LETTERS.chars().filter(|letter| self.has(*letter)));
        f.write_str(&letters.replace(ALL_LETTERS, "A"))
    }
}
