//! The encodings of a job and of its answer. Neither holds a data key: those travel by courier.

use bytes::Bytes;

use crate::compaction::split_policy::SplitPolicy;
use crate::keys::{FileKey, FormatVersion, StoreId};
use crate::manifest::{decode_options, encode_options};
use crate::options::KeyspaceOptions;
use crate::storage::FileKind;
use crate::table::TableMeta;
use crate::types::codec::{Decoder, Malformed, Parsed, Sink, ensure};
use crate::types::limits::MAX_BOUND_BYTES;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

/// Begins a job. The store's format version follows it, as one digit.
const MAGIC: &[u8; 7] = b"SEALJOB";

/// All that a worker needs for one merge, apart from the data keys.
pub(super) struct Job {
    pub store: StoreId,
    /// The store's format. No input or output has a newer one.
    pub format: FormatVersion,
    /// The store's epoch when it made the job. It refuses the answer if another has begun since.
    pub epoch: u64,
    /// What the worker gives its courier to collect the data keys of `runs` and `outputs`.
    pub ticket: Vec<u8>,
    /// The keyspace's options. The block size is always set.
    pub keyspace: KeyspaceOptions,
    /// Ascending.
    pub snapshots: Vec<Sequence>,
    /// It is zero in format 1.
    pub purge_time: Timestamp,
    pub is_bottommost: bool,
    pub split_policy: SplitPolicy,
    /// The inputs, newest run first.
    pub runs: Vec<Vec<TableMeta>>,
    /// The names and keys that the worker may use, in this order. No two jobs share any.
    pub outputs: Vec<FileKey>,
}

impl Job {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.put_byte(b'0' + self.format.number());
        out.put(&self.store.0);
        out.put_byte(self.is_bottommost.into());
        out.put_varint(self.epoch);
        out.put_varint(self.split_policy.table_bytes);
        out.put_string(&self.ticket);
        encode_options(&self.keyspace, &mut out, self.format);
        put_list(&mut out, &self.snapshots, |out, sequence| out.put_varint(sequence.0));
        put_list(&mut out, &self.split_policy.boundaries, |out, key| out.put_string(key));
        put_list(&mut out, &self.runs, |out, run| put_tables(out, run, self.format));
        put_list(&mut out, &self.outputs, |out, key| key.without_dek().encode(out, self.format));
        if self.format >= FormatVersion::V2 {
            out.put_varint(self.purge_time.0);
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Parsed<Self> {
        const OTHER_VERSION: &str = "it is of another version";

        let mut input = Decoder::new(bytes);
        ensure(input.array()? == MAGIC, OTHER_VERSION)?;
        let format_number = input.byte()?.wrapping_sub(b'0');
        let format =
            FormatVersion::from_number(format_number.into()).ok_or(Malformed(OTHER_VERSION))?;

        let store = StoreId(*input.array()?);
        let is_bottommost = input.byte()? == 1;
        let epoch = input.varint()?;
        let table_bytes = input.varint()?;
        ensure(table_bytes > 0, "its tables have no size")?;
        let ticket = input.string(bytes.len())?.to_vec();
        let keyspace = decode_options(&mut input, format)?;
        let snapshots = input.list(Sequence::decode)?;
        let boundaries =
            input.list(|input| input.string(MAX_BOUND_BYTES).map(Bytes::copy_from_slice))?;
        let runs = input.list(|input| decode_tables(input, store, format))?;
        let outputs = input.list(|input| FileKey::decode(input, store, format, FileKind::Table))?;
        let mut purge_time = Timestamp::ZERO;
        if format >= FormatVersion::V2 {
            purge_time = Timestamp::decode_optional(&mut input)?.unwrap_or_default();
        }
        input.finish()?;
        Ok(Self {
            purge_time,
            store,
            format,
            epoch,
            ticket,
            keyspace,
            snapshots,
            is_bottommost,
            split_policy: SplitPolicy { table_bytes, boundaries },
            runs,
            outputs,
        })
    }
}

/// An answer is the hash of the encoded job, and then the records of the output `tables`. The hash
/// binds it to the epoch, the inputs and this one attempt.
pub(super) fn encode_answer(
    job_bytes: &[u8],
    tables: &[TableMeta],
    format: FormatVersion,
) -> Vec<u8> {
    let mut out = sealstone_crypto::hash(job_bytes).to_vec();
    put_tables(&mut out, tables, format);
    out
}

/// Checks only that `answer` is well formed and is for this job. `verify` checks the rest.
pub(super) fn decode_answer(
    job_bytes: &[u8],
    answer: &[u8],
    store: StoreId,
    format: FormatVersion,
) -> Parsed<Vec<TableMeta>> {
    let mut input = Decoder::new(answer);
    ensure(*input.array()? == sealstone_crypto::hash(job_bytes), "it is for another job")?;
    let tables = decode_tables(&mut input, store, format)?;
    input.finish()?;
    Ok(tables)
}

/// Writes table records without their data keys.
fn put_tables(out: &mut Vec<u8>, tables: &[TableMeta], format: FormatVersion) {
    put_list(out, tables, |out, table| {
        let concealed = TableMeta { key: table.key.without_dek(), ..table.clone() };
        concealed.encode(out, format);
    });
}

fn decode_tables(
    input: &mut Decoder,
    store: StoreId,
    format: FormatVersion,
) -> Parsed<Vec<TableMeta>> {
    input.list(|input| TableMeta::decode(input, store, format))
}

fn put_list<T>(out: &mut Vec<u8>, items: &[T], put_item: impl Fn(&mut Vec<u8>, &T)) {
    out.put_varint(items.len() as u64);
    for item in items {
        put_item(out, item);
    }
}
