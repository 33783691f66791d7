//! The options under which one script must always give the same result.

use std::time::Duration;

use sealstone::{
    Builder, CompactionStyle, Compression, Db, Durability, KeyspaceOptions, Sealing, Suite,
};
use sealstone_testkit::{SEPARATE_EARLY, tiny};

pub fn option_sets() -> Vec<Builder> {
    let plain = KeyspaceOptions::new();
    let blocks = KeyspaceOptions::new().sealing(Sealing::PerBlock);
    let separated = plain.value_separation(SEPARATE_EARLY);
    let restless = tiny().background_threads(2).upkeep_interval(Duration::from_millis(1));
    vec![
        Db::builder(),
        tiny(),
        tiny().background_threads(1),
        tiny().background_threads(6).table_size(256),
        tiny().suite(Suite::Aes256GcmHmacSha3),
        tiny().cache_size(0).max_open_files(1),
        tiny().cache_size(8 << 10).index_cache_size(0),
        tiny().durability(Durability::Buffered).wal_buffer_size(0),
        tiny().durability(Durability::Buffered).wal_buffer_size(1 << 20).background_threads(3),
        tiny().durability(Durability::Disk).block_size(1 << 20),
        tiny().write_buffer_size(32 << 10).table_size(4 << 10).block_size(256),
        tiny().default_keyspace(blocks).suite(Suite::Aes256GcmHmacSha3),
        tiny().default_keyspace(blocks.compression(Compression::Lz4).block_size(1024)),
        tiny().default_keyspace(plain.compression(sealstone_testkit::STRONGEST_COMPRESSION)),
        tiny().default_keyspace(plain.compaction(CompactionStyle::Tiered)).background_threads(4),
        tiny().default_keyspace(plain.compaction(CompactionStyle::Fifo { max_bytes: 1 << 40 })),
        tiny().background_threads(4).compaction_threads(3),
        tiny().trusted_memory(8 << 20).background_threads(2).default_keyspace(plain.proofs(true)),
        tiny().default_keyspace(plain.proofs(true).block_size(1024)).write_buffer_size(64 << 10),
        tiny().default_keyspace(blocks.proofs(true)).background_threads(4).compaction_threads(3),
        tiny().new_store_format(1),
        tiny().default_keyspace(separated.compression(Compression::Lz4)),
        // It looks for garbage all the time, and every pause counts as idleness.
        restless.default_keyspace(separated).write_buffer_size(16 << 10),
    ]
}
