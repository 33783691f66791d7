//! Finds the commits after a position in the manifest and the logs, and reads them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};

use super::change::{Change, ChangeKind, Commit};
use super::cursor::FeedPosition;
use super::filter::Filter;
use crate::keys::KeyspaceSecret;
use crate::log::LogPosition;
use crate::manifest::{Epoch, Event, ManifestState};
use crate::storage::{FileLabel, FileName, Files};
use crate::sync::Lock;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::wal::{ChangeLog, Content, Logged, OperationOpener, Record};

/// One read ends with the record that takes it beyond this much.
const READ_BYTES: usize = 256 << 10;
const MAX_BOOKMARKS: usize = 64;

/// An open store, as the feed sees it.
pub(crate) trait FeedSource {
    fn files(&self) -> &Files;

    fn bookmarks(&self) -> &Bookmarks;

    /// Calls `read` with the manifest's state, and with the commits so far in each live WAL that has any.
    fn read_feed<T>(&self, read: impl FnOnce(&ManifestState, &[ChangeLog]) -> T) -> Result<T>;
}

/// Where recent reads have ended. A log can otherwise be read only from its start, which would make
/// each new reader decrypt all of it.
#[derive(Default)]
pub(crate) struct Bookmarks(Lock<VecDeque<Bookmark>>);

#[derive(Clone, Copy)]
struct Bookmark {
    log: FileName,
    /// The end of a record.
    end: LogPosition,
    /// That record's last sequence.
    last: Sequence,
}

pub(crate) struct FeedReader {
    /// Every commit up to here has been read.
    pub position: FeedPosition,
    pub filter: Filter,
    /// The log that the last read used, if it used one.
    pub last_log: Option<FileName>,
    bookmark: Option<Bookmark>,
}

/// Where a sequence is recorded.
enum Place {
    Event(Event),
    Log(ChangeLog),
}

/// One read of one log.
struct LogRead<'a, S> {
    source: &'a S,
    label: &'a FileLabel,
    filter: &'a Filter,
    /// They are looked up anew for each read, so that an erasure takes effect.
    keyspaces: BTreeMap<KeyspaceId, KnownKeyspace>,
    opener: OperationOpener,
}

struct KnownKeyspace {
    name: Arc<str>,
    /// `None` unless it is erasable and still there.
    secret: Option<KeyspaceSecret>,
}

pub(crate) fn check_feed_is_on(state: &ManifestState) -> Result<()> {
    if state.feed.is_on() {
        return Ok(());
    }
    let message = "the store keeps no change feed; open it once with retain_changes";
    Err(Error::new(ErrorKind::InvalidInput, message))
}

impl FeedReader {
    pub fn new(position: FeedPosition, filter: Filter) -> Self {
        Self { position, filter, last_log: None, bookmark: None }
    }

    /// Moves on by at least one commit and at most to `last`, which must have been written. It adds the
    /// commits that pass the filter to `commits`. After an error, those that it has added are good.
    pub fn read(
        &mut self,
        source: &impl FeedSource,
        last: Sequence,
        commits: &mut VecDeque<Commit>,
    ) -> Result<()> {
        self.last_log = None;
        let wanted = self.position.sequence.next();
        let (place, epoch) = source.read_feed(|state, wals| locate(state, wals, wanted))??;
        // A commit's cursor names the epoch that it was made in, and so is the same for every reader.
        let position =
            FeedPosition { epoch: Arc::new(epoch), sequence: wanted, store: self.position.store };
        match place {
            Place::Log(log) => self.read_log(source, &log, position, last.min(log.last), commits),
            Place::Event(Event { name, kind, .. }) => {
                let kind = self.filter.change_of_event(&kind);
                let kind = kind.filter(|_| self.filter.takes_keyspace(&name));
                let changes = Vec::from_iter(kind.map(|kind| Change { keyspace: name, kind }));
                end_commit(&mut self.position, position, changes, commits);
                Ok(())
            }
        }
    }

    /// `first` is the position after the first operation that is wanted.
    fn read_log(
        &mut self,
        source: &impl FeedSource,
        log: &ChangeLog,
        first: FeedPosition,
        last: Sequence,
        commits: &mut VecDeque<Commit>,
    ) -> Result<()> {
        let name = log.key.name();
        self.last_log = Some(name);
        let file = source.files().open(name)?;
        let malformed = |fault| file.label.malformed(fault);
        let mut records = log.reader(&file)?;
        if let Some(bookmark) = source.bookmarks().nearest(self.bookmark, name, first.sequence) {
            records.resume(bookmark.end);
        }

        let mut read = LogRead {
            source,
            label: &file.label,
            filter: &self.filter,
            keyspaces: BTreeMap::new(),
            opener: OperationOpener::default(),
        };
        let mut read_bytes = 0;
        'records: while self.position.sequence < last && read_bytes < READ_BYTES {
            let bytes = records.next_record()?.ok_or_else(|| ChangeLog::cut_short(&file))?;
            let mut record = Record::new(bytes, log.key.header.format).map_err(malformed)?;
            if record.sequence > self.position.sequence.next() {
                // A commit in the manifest comes first. It is not the first that is wanted, or that
                // would have been found there.
                if self.position.sequence < first.sequence {
                    return Err(ChangeLog::cut_short(&file));
                }
                break;
            }

            let mut changes = Vec::new();
            while let Some(logged) = record.next_operation().map_err(malformed)? {
                let Logged { sequence, ends_commit, content, .. } = logged;
                if sequence < first.sequence {
                    continue;
                }
                if sequence > last {
                    break 'records;
                }
                read.add_change(sequence, content, &mut changes)?;
                if ends_commit {
                    let position = FeedPosition { sequence, ..first.clone() };
                    end_commit(&mut self.position, position, std::mem::take(&mut changes), commits);
                }
            }

            let record_last = Sequence(record.sequence.0.saturating_sub(1));
            if record_last >= first.sequence {
                read_bytes += bytes.len();
            }
            self.bookmark = Some(Bookmark { log: name, end: records.end(), last: record_last });
        }
        if self.position.sequence < first.sequence {
            return Err(ChangeLog::cut_short(&file));
        }
        if let Some(bookmark) = self.bookmark {
            source.bookmarks().add(bookmark);
        }
        Ok(())
    }
}

fn end_commit(
    reached: &mut FeedPosition,
    position: FeedPosition,
    changes: Vec<Change>,
    commits: &mut VecDeque<Commit>,
) {
    if !changes.is_empty() {
        commits.push_back(Commit { position: position.clone(), changes });
    }
    *reached = position;
}

/// Where `wanted` is, and the epoch that it was committed in. A log holds commits of only one epoch.
fn locate(state: &ManifestState, wals: &[ChangeLog], wanted: Sequence) -> Result<(Place, Epoch)> {
    check_feed_is_on(state)?;
    let feed = &state.feed;
    let event = feed.events_from(wanted).next().filter(|(sequence, _)| *sequence == wanted);
    let mut logs = feed.log_reaching(wanted).into_iter().chain(wals);
    let place = match event {
        _ if wanted <= feed.start => return Err(lagged("are no longer retained")),
        Some((_, event)) => Place::Event(event.clone()),
        None => match logs.find(|log| (log.first..=log.last).contains(&wanted)) {
            Some(log) => Place::Log(log.clone()),
            None => {
                return Err(lagged("are in no log"));
            }
        },
    };

    let begun_before = state.lineage.epochs().take_while(|epoch| epoch.began_after < wanted);
    let epoch = begun_before.last().or(state.lineage.epochs().next());
    Ok((place, epoch.expect("a store has an epoch").clone()))
}

fn lagged(finding: &str) -> Error {
    let message = format!(
        "the change feed cannot go on, because the next commits {finding}; copy a snapshot, and \
         follow from its cursor"
    );
    Error::new(ErrorKind::Lagged, message)
}

impl<S: FeedSource> LogRead<'_, S> {
    #[inline]
    fn add_change(
        &mut self,
        sequence: Sequence,
        content: Content,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        let id = match &content {
            Content::Mutation(mutation) => mutation.keyspace,
            Content::Sealed(sealed) => sealed.keyspace,
            Content::Tick => return Ok(()),
        };
        let keyspace = match self.keyspaces.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                let found = self.source.read_feed(|state, _| look_up(state, id, sequence))??;
                vacant.insert(found.ok_or_else(|| self.label.tampered("its keyspace is unknown"))?)
            }
        };
        if !self.filter.takes_keyspace(&keyspace.name) {
            return Ok(());
        }

        let secret = keyspace.secret.as_ref().filter(|secret| !secret.is_gone());
        let kind = match (content, secret) {
            (Content::Mutation(mutation), _) => self.filter.change_of(mutation.operation),
            (Content::Sealed(sealed), Some(secret)) => {
                let opened = self.opener.open(sequence, &sealed, secret.require_key()?);
                self.filter
                    .change_of(opened.map_err(|fault| self.label.malformed(fault))?.operation)
            }
            (Content::Sealed(_), None) => Some(ChangeKind::Unreadable),
            (Content::Tick, _) => None,
        };
        changes.extend(kind.map(|kind| Change { keyspace: keyspace.name.clone(), kind }));
        Ok(())
    }
}

/// The keyspace that the operation `sequence` writes to. If it is gone, a later event has its name.
fn look_up(
    state: &ManifestState,
    id: KeyspaceId,
    sequence: Sequence,
) -> Result<Option<KnownKeyspace>> {
    if let Some(meta) = state.keyspaces.get(&id) {
        return Ok(Some(KnownKeyspace { name: meta.name.clone(), secret: meta.secret.clone() }));
    }
    if sequence <= state.feed.start {
        return Err(lagged("are no longer retained"));
    }
    let event = state.feed.events_from(sequence).find(|(_, event)| event.keyspace == id);
    Ok(event.map(|(_, event)| KnownKeyspace { name: event.name.clone(), secret: None }))
}

impl Bookmarks {
    /// The last bookmark in `log` that is before `wanted`, among these and a reader's `own`.
    fn nearest(&self, own: Option<Bookmark>, log: FileName, wanted: Sequence) -> Option<Bookmark> {
        let bookmarks = self.0.lock();
        let all = bookmarks.iter().copied().chain(own);
        all.filter(|bookmark| bookmark.log == log && bookmark.last < wanted)
            .max_by_key(|bookmark| bookmark.last)
    }

    fn add(&self, bookmark: Bookmark) {
        let mut bookmarks = self.0.lock();
        if bookmarks.len() == MAX_BOOKMARKS {
            bookmarks.pop_front();
        }
        bookmarks.push_back(bookmark);
    }
}
