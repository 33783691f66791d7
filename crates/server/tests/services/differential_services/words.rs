//! The random arguments that stand for the names in `templates.txt`.

use fastrand::Rng;

pub type Command = Vec<Vec<u8>>;

/// Every absolute deadline is after this one, in 2100. Every relative one comes decades earlier.
pub const FAR_DEADLINE_SECONDS: i64 = 4_102_444_800;
/// How many members the large collections choose from.
const NUMBERED_MEMBERS: i64 = 6000;
const TYPES: [&str; 6] = ["string", "hash", "list", "set", "zset", "stream"];

/// Each name with its choices, which commas separate. A repeated choice is more likely.
const CHOICES: [(&str, &str); 22] = [
    // No junk is a valid time that could pass during a test, or a size that takes much memory.
    (
        "<junk>",
        ",x,-1,-7,nan,1 ,1x,--1,9223372036854775808,-9223372036854775809,(,NX,LIMIT,WITHSCORES",
    ),
    ("<integer>", "0,1,1,-1,2,7,-30,1000,9223372036854775807,-9223372036854775808,007,+1,-0"),
    ("<float>", "0,1,-1,0.5,-2.25,0.1,3.0e3,1e-5,.5,5.,1e18,inf,0x10"),
    ("<score>", "0,0,1,1,2,3,-1,-2.5,0.1,1.5,1e17,1e-7,123456789.125,1e308,5e-324,inf,-inf,+inf"),
    ("<bound>", "-inf,-inf,+inf,+inf,(-inf,(inf,0,(0,-0,1,(1,2,(2,3,-2.5,0.1,(1e17"),
    ("<shared>", "shared,shared,"),
    // Unlike in Redis, a change to a consumer group aborts a transaction that watches its stream.
    (
        "<watched>",
        "string:0,string:1,hash:0,hash:1,list:0,list:1,set:0,set:1,zset:0,zset:1,ranking,groupless",
    ),
    ("<count>", "0,1,1,2,2,3,4,5,10,100"),
    ("<index>", "0,0,0,1,1,2,3,5,9,100,-1,-1,-1,-2,-3,-5,-9,-100"),
    (
        "<extreme>",
        "9223372036854775807,-9223372036854775808,-9223372036854775807,4294967296,-4294967297,0,1,-1",
    ),
    (
        "<odd-float>",
        "infinity,-INF,1E3,+1,1.,1e,1_0,0.30000000000000004,1e19,1e21,4.5e15,9007199254740993,0.000001234",
    ),
    (
        "<odd-id>",
        "18446744073709551615,18446744073709551615-*,18446744073709551616,5-18446744073709551615,0,0-*,1-2-3,5-,-,(0-0,(+",
    ),
    ("<database>", "0,0,1,1,15,16"),
    ("<pattern>", "*,*,a*,*:1,s*,?,[a-c],[^a]*,*[0-9],\\*,[,*t*:*,"),
    ("<timeout>", "0.001"),
    ("<end>", "LEFT,RIGHT,left"),
    ("<aggregate>", "SUM,MIN,MAX"),
    ("<lookup>", "#,weight:*,record:*->name,record:*->absent,constant"),
    ("<weight-key>", "weight:0,weight:1,weight:2,weight:3,weight:a"),
    ("<record-key>", "record:0,record:1,record:2,record:3,record:a"),
    ("<group>", "readers,readers,readers,readers,readers,"),
    ("<consumer>", "ann,bob,"),
];

pub struct Words {
    pub rng: Rng,
    /// The first part of the latest id that was drawn for a new entry of any stream.
    latest_id: u64,
}

impl Words {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), latest_id: 1 }
    }

    /// The arguments for `name`. Most names stand for one.
    pub fn draw(&mut self, name: &str) -> Command {
        let count = self.rng.usize(1..600);
        match name {
            "<many>" => (0..count).map(|_| self.word("<numbered>")).collect(),
            "<many-scored>" => {
                (0..count).flat_map(|_| [self.word("<rank>"), self.word("<numbered>")]).collect()
            }
            "<two-keys>" => {
                let kind = self.rng.choice(TYPES).unwrap();
                let source = format!("{kind}:{}", self.rng.u8(..3));
                vec![source.into(), self.key_of_type(kind).into()]
            }
            "<nearby-ranks>" => {
                let first = self.rank();
                let last = first + self.rng.i64(-2..60);
                vec![first.to_string().into(), last.to_string().into()]
            }
            _ => vec![self.word(name)],
        }
    }

    fn word(&mut self, name: &str) -> Vec<u8> {
        match name {
            "<member>" => self.member(),
            "<alike>" => self.long_member(&[2047, 2048, 5000]),
            "<value>" if self.rng.u8(..4) == 0 => self.word("<float>"),
            "<value>" => self.member(),
            "<lex>" => match self.pick("-,+,[,[,(,(") {
                bracket @ ("[" | "(") => [bracket.into(), self.member()].concat(),
                end => end.into(),
            },
            _ => self.text(name).into(),
        }
    }

    fn text(&mut self, name: &str) -> String {
        match name {
            "<key>" => {
                let kind = self.rng.choice(TYPES).unwrap();
                self.key_of_type(kind)
            }
            "<numbered>" => format!("member:{}", self.rng.i64(0..NUMBERED_MEMBERS)),
            "<distinct-score>" => self.rng.i32(..).to_string(),
            "<rank>" => self.rank().to_string(),
            "<seconds>" => self.time(0, 1),
            "<ms>" => self.time(0, 1000),
            "<at>" => self.time(FAR_DEADLINE_SECONDS, 1),
            "<at-ms>" => self.time(FAR_DEADLINE_SECONDS, 1000),
            "<idle>" => self.pick("0,0,0,100000000").into(),
            "<new-id>" => {
                self.latest_id += self.rng.u64(..2);
                let sequence = self.pick(",-0,-1,-*,-*");
                format!("{}{sequence}", self.latest_id)
            }
            "<id>" => {
                let time = self.latest_id.saturating_sub(self.rng.u64(..8));
                format!("{time}{}", self.pick(",-0,-0,-1"))
            }
            "<id-bound>" => match self.pick("-,-,+,+,,(") {
                start @ ("" | "(") => format!("{start}{}", self.text("<id>")),
                end => end.into(),
            },
            "<read-id>" if self.rng.bool() => self.pick("0,0-0,$").into(),
            "<read-id>" => self.text("<id>"),
            "<script>" => {
                let scripts: Vec<_> = include_str!("scripts.lua").lines().skip(1).collect();
                self.rng.choice(scripts).unwrap().into()
            }
            _ => match CHOICES.iter().find(|(known, _)| *known == name) {
                Some((_, choices)) => self.pick(choices).into(),
                None => self.key_of_type(name.trim_matches(['<', '>'])),
            },
        }
    }

    fn pick(&mut self, choices: &'static str) -> &'static str {
        self.rng.choice(choices.split(',').collect::<Vec<_>>()).unwrap()
    }

    /// Now and then it is one that all types share. The others must keep to their type, or most
    /// commands would fail.
    fn key_of_type(&mut self, kind: &str) -> String {
        assert!(TYPES.contains(&kind), "a template has the unknown name <{kind}>");
        if self.rng.u8(..12) == 0 {
            return self.text("<shared>");
        }
        format!("{kind}:{}", self.rng.u8(..3))
    }

    fn member(&mut self) -> Vec<u8> {
        // A sorted set orders members of equal score by their first 2,048 bytes, so these differ there.
        match self.rng.u8(..16) {
            0 => return self.long_member(&[255, 2047]),
            1 => return self.pick("k,l,m").repeat(5000).into(),
            _ => {}
        }
        let short: [&[u8]; 12] =
            [b"a", b"a", b"b", b"c", b"ab", b"B", b"1", b"10", b"", b"n\0l", b"\xff\xfe", b"\r\n"];
        self.rng.choice(short).unwrap().into()
    }

    /// Any two differ only in their last byte, or in their length.
    fn long_member(&mut self, lengths: &[usize]) -> Vec<u8> {
        let start = "x".repeat(*self.rng.choice(lengths).unwrap());
        (start + self.pick(",a,b")).into()
    }

    fn rank(&mut self) -> i64 {
        self.rng.i64(-NUMBERED_MEMBERS / 4..NUMBERED_MEMBERS / 2)
    }

    /// A time that has passed, that overflows, or that is hours or more after `base_seconds`. Two
    /// of the last kind are so far apart that the time between two commands cannot reorder them.
    fn time(&mut self, base_seconds: i64, units_per_second: i64) -> String {
        match self.rng.u8(..24) {
            0 => self.pick("0,-5").into(),
            1 if base_seconds > 0 => "1000".into(),
            1 => i64::MAX.to_string(),
            _ => {
                let seconds = base_seconds + 1000 * self.rng.i64(10..1_000_000);
                (seconds * units_per_second + self.rng.i64(0..units_per_second)).to_string()
            }
        }
    }
}
