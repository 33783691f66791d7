//! Seeded commands on all types, and a dump of all that a server then holds.

use fastrand::Rng;
use sealstone_testkit::resp::Client;

const DATABASES: [u8; 2] = [0, 5];

/// Each is one commit. A word in capitals after `$` stands for a random one of its kind.
const STEPS: &[&[&str]] = &[
    &["SET $KEY $WORD"],
    &["INCRBY counter $NUMBER"],
    &["HSET hash $WORD $NUMBER $WORD $NUMBER"],
    &["HDEL hash $WORD $WORD"],
    &["RPUSH list $WORD $WORD $WORD"],
    &["LREM list 0 $WORD"],
    &["LMOVE list taken LEFT RIGHT"],
    &["SADD set $WORD $WORD"],
    &["ZADD zset $NUMBER $WORD $NUMBER $WORD"],
    &["ZPOPMIN zset"],
    &["ZUNIONSTORE $KEY 2 zset set"],
    &["XADD stream MAXLEN 3 1-* $WORD $NUMBER"],
    &["EXPIREAT $KEY 99999999999"],
    &["RENAME hash $KEY"],
    &["COPY list $KEY DB 5 REPLACE"],
    &["DEL $KEY set"],
    &["MULTI", "SADD set $WORD", "LPOP list", "SET $KEY $WORD", "EXEC"],
    &["EVAL redis.call('hincrby','hash','n',1);redis.call('lpush','list',ARGV[1]) 0 $WORD"],
];

/// The requests of each step.
pub fn steps(seed: u64, count: usize) -> Vec<Vec<String>> {
    let mut rng = Rng::with_seed(seed);
    let mut steps = Vec::new();
    for _ in 0..count {
        let templates = STEPS[rng.usize(..STEPS.len())];
        steps.push(templates.iter().map(|template| fill_in(template, &mut rng)).collect());
    }
    steps
}

fn fill_in(template: &str, rng: &mut Rng) -> String {
    let words = template.split(' ').map(|word| match word {
        "$KEY" => format!("key{}", rng.u8(..4)),
        "$WORD" => format!("word{}", rng.u8(..8)),
        "$NUMBER" => rng.u8(..).to_string(),
        _ => word.into(),
    });
    Vec::from_iter(words).join(" ")
}

/// Returns the last reply.
pub fn run(client: &mut Client, step: &[String]) -> String {
    step.iter().fold(String::new(), |_, request| client.call(request))
}

/// Every key with its deadline, its length and its contents. The error is the first error reply.
pub fn dump(client: &mut Client) -> Result<String, String> {
    let mut call = |words: String| {
        let reply = client.call(&words);
        if reply.starts_with('-') { Err(reply) } else { Ok(reply) }
    };
    let mut lines = Vec::new();
    for database in DATABASES {
        call(format!("SELECT {database}"))?;
        for name in call("KEYS *".into())?.trim_matches(['[', ']']).split_whitespace() {
            let reads: &[_] = match &call(format!("TYPE {name}"))?[..] {
                "+string" => &["GET @"],
                "+hash" => &["HLEN @", "HGETALL @"],
                "+list" => &["LRANGE @ 0 -1"],
                "+set" => &["SCARD @", "SMEMBERS @"],
                "+zset" => &["ZCARD @", "ZRANGE @ 0 -1 WITHSCORES", "ZSCAN @ 0"],
                _ => &["XLEN @", "XRANGE @ - +"],
            };
            for read in reads.iter().chain(&["EXPIRETIME @"]) {
                lines.push(format!("{database} {name}: {}", call(read.replace('@', name))?));
            }
        }
    }
    call("SELECT 0".into())?;
    Ok(lines.join("\n"))
}
