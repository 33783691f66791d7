//! Decides which scripts stay in the cache.

use hashlink::LinkedHashMap;

/// How a script reached the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `SCRIPT LOAD`. Its client will send only the digest from now on, so these scripts are dropped last.
    Load,
    /// `EVAL`.
    Eval,
}

/// A script in the cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    /// The SHA-1 digest of its source, as 40 lower-case hexadecimal digits.
    pub sha: String,
    /// Whether it has the flag `no-writes`. The host has to enforce that.
    pub is_read_only: bool,
}

/// A SHA-1 digest in lower-case hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha(pub [u8; 40]);

impl Sha {
    pub fn of(bytes: &[u8]) -> Self {
        let digest = sha1_smol::Sha1::from(bytes).digest().bytes();
        let mut digits = [0; 40];
        hex::encode_to_slice(digest, &mut digits).expect("there are two digits for each byte");
        Self(digits)
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub is_read_only: bool,
    pub bytes: usize,
}

impl Entry {
    pub fn describe(self, sha: Sha) -> Script {
        Script {
            sha: String::from_utf8_lossy(&sha.0).into_owned(),
            is_read_only: self.is_read_only,
        }
    }
}

/// Both maps start with the least recently used script.
#[derive(Default)]
pub struct Cache {
    loaded: LinkedHashMap<Sha, Entry>,
    evaluated: LinkedHashMap<Sha, Entry>,
    bytes: usize,
}

impl Cache {
    pub fn count(&self) -> usize {
        self.loaded.len() + self.evaluated.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, sha: Sha) -> Option<Entry> {
        self.loaded.get(&sha).or_else(|| self.evaluated.get(&sha)).copied()
    }

    /// Notes a use of the script, if it is there.
    pub fn touch(&mut self, sha: Sha) -> Option<Entry> {
        self.loaded.to_back(&sha).or_else(|| self.evaluated.to_back(&sha)).copied()
    }

    /// The script must be new.
    pub fn insert(&mut self, sha: Sha, entry: Entry) {
        self.bytes += entry.bytes;
        self.evaluated.insert(sha, entry);
    }

    pub fn mark_as_loaded(&mut self, sha: Sha) {
        if let Some(entry) = self.evaluated.remove(&sha) {
            self.loaded.insert(sha, entry);
        }
    }

    pub fn evict(&mut self) -> Option<Sha> {
        let (sha, entry) = self.evaluated.pop_front().or_else(|| self.loaded.pop_front())?;
        self.bytes -= entry.bytes;
        Some(sha)
    }
}
