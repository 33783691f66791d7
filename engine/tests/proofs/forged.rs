//! A prover that has all the data but not the signing key. It rebuilds proofs at will, with right
//! checksums.

use sealstone::proof::{Digest, Error, Freshness, Verifier};
use sealstone::{Db, KeyspaceOptions, SignedDigest};
use sealstone_proof::format::{
    Envelope, Leaf, NODE, OPENED, PRUNED, Reader, Sink, Span, Statement, Subtree,
};

use super::support::{accept, open};

#[derive(Clone)]
enum Node {
    Inner(Box<[Node; 2]>),
    Pruned(Subtree),
    /// The encoded opening, which may be empty, and the encoded leaf.
    Leaf(Vec<u8>, Vec<u8>),
}

impl Node {
    fn read(input: &mut Reader) -> Self {
        let start = input.0;
        match start[0] {
            NODE => {
                input.take(1).unwrap();
                Self::Inner([Self::read(input), Self::read(input)].into())
            }
            PRUNED => {
                input.take(1).unwrap();
                Self::Pruned(Subtree::decode(input).unwrap())
            }
            tag => {
                if tag == OPENED {
                    input.take(17).unwrap();
                    input.string().unwrap();
                }
                let (opening, rest) = start.split_at(start.len() - input.0.len());
                Leaf::decode(input).unwrap();
                Self::Leaf(opening.into(), rest[..rest.len() - input.0.len()].into())
            }
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Inner(children) => {
                out.push(NODE);
                for child in children.iter() {
                    child.write(out);
                }
            }
            Self::Pruned(root) => {
                out.push(PRUNED);
                root.encode(out);
            }
            Self::Leaf(opening, leaf) => out.put(&[&opening[..], leaf].concat()),
        }
    }

    /// Changes the leaves that begin at `key`.
    fn edit(&mut self, key: &str, change: &impl Fn(&Leaf, &[u8], &[u8]) -> Node) {
        match self {
            Self::Inner(children) => {
                for child in children.iter_mut() {
                    child.edit(key, change);
                }
            }
            Self::Leaf(opening, bytes) => {
                let leaf = Leaf::decode(&mut Reader(bytes)).unwrap();
                if leaf.key == key.as_bytes() {
                    *self = change(&leaf, opening, bytes);
                }
            }
            Self::Pruned(_) => {}
        }
    }

    fn hide(&mut self, key: &str) {
        self.edit(key, &|leaf, _, _| Self::Pruned(leaf.subtree()));
    }
}

fn envelope(proof: &[u8]) -> Envelope<'_> {
    Envelope::decode(&mut Reader(proof)).unwrap()
}

fn trees_of(proof: &[u8]) -> Vec<Node> {
    let mut input = Reader(envelope(proof).trees);
    std::iter::from_fn(|| (!input.0.is_empty()).then(|| Node::read(&mut input))).collect()
}

fn rebuilt(proof: &[u8], trees: &[Node]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for tree in trees.iter() {
        tree.write(&mut bytes);
    }
    Envelope { trees: &bytes, ..envelope(proof) }.encode()
}

/// Two runs. The older has `a` to `h`. The newer changes `b`, deletes `d`, and deletes `f` by a range.
/// So a proof's trees are the newer's range tombstones, its entries, and the older's entries.
struct TwoRuns {
    db: Db,
    old: SignedDigest,
    signed: SignedDigest,
    digest: Digest,
}

impl TwoRuns {
    fn new() -> Self {
        let db = open(Db::builder());
        for key in 'a'..='h' {
            db.put(key.to_string(), "old").unwrap();
        }
        db.flush().unwrap();
        let old = db.digest().unwrap();
        // Without it, the flush would drop the range tombstones that cover nothing.
        let _snapshot = db.snapshot();
        db.batch().put("0", "new").put("b", "new").delete("d").put("z", "new").commit().unwrap();
        db.batch()
            .delete_range("1".."2")
            .delete_range("f".."g")
            .delete_range("x".."y")
            .commit()
            .unwrap();
        db.flush().unwrap();
        let signed = db.digest().unwrap();
        Self { digest: accept(&db, db.sequence(), signed.as_bytes()).unwrap(), db, old, signed }
    }

    fn everything(&self) -> Vec<u8> {
        self.signed.prove_range(..).next().unwrap().unwrap()
    }

    /// The genuine answer for `key` before the newer run, behind what `forge` makes of that run's trees.
    fn stale(
        &self,
        key: &str,
        forge: impl FnOnce(&mut Vec<Node>),
    ) -> Result<Option<Vec<u8>>, Error> {
        let proof = self.signed.prove(key).unwrap();
        let mut trees = trees_of(&self.everything());
        trees.pop();
        for other in ["0", "b", "z"] {
            trees[1].edit(other, &|_, _, leaf| Node::Leaf(Vec::new(), leaf.into()));
        }
        trees.extend(trees_of(&self.old.prove(key).unwrap()));
        forge(&mut trees);
        self.digest.get(key, &rebuilt(&proof, &trees))
    }
}

#[test]
fn an_older_version_cannot_pass_for_the_latest() {
    let store = TwoRuns::new();
    // Where the older run does have the latest, the same forgery is the truth.
    assert_eq!(store.stale("c", |_| ()), Ok(Some(b"old".into())));
    for (key, tree) in [("b", 1), ("d", 1), ("f", 0)] {
        assert!(store.stale(key, |_| ()).is_err(), "{key}");
        assert_eq!(
            store.stale(key, |trees| trees[tree].hide(key)),
            Err(Error::Incomplete),
            "{key}"
        );
        assert_eq!(store.stale(key, |trees| drop(trees.drain(..2))), Err(Error::Forged), "{key}");
        assert_eq!(store.stale(key, |trees| trees.rotate_right(1)), Err(Error::Forged), "{key}");
    }
}

#[test]
fn a_key_cannot_be_hidden_or_given_another_value() {
    let store = TwoRuns::new();
    let proof = store.signed.prove("c").unwrap();
    let forge = |change: &dyn Fn(&mut Node)| {
        let mut trees = trees_of(&proof);
        change(&mut trees[2]);
        store.digest.get("c", &rebuilt(&proof, &trees))
    };
    assert_eq!(forge(&|_| ()), Ok(Some(b"old".into())));
    assert_eq!(forge(&|tree| tree.hide("c")), Err(Error::Incomplete));
    assert_eq!(
        forge(&|tree| tree.edit("c", &|_, _, leaf| Node::Leaf(Vec::new(), leaf.into()))),
        Err(Error::Incomplete)
    );
    let other_value = |_: &Leaf, opening: &[u8], leaf: &[u8]| {
        Node::Leaf([&opening[..18], b"odd"].concat(), leaf.into())
    };
    assert_eq!(forge(&|tree| tree.edit("c", &other_value)), Err(Error::Forged));
    // The neighbours on one side, and those of another gap.
    for gap in ["bb", "cc", "zz", ""] {
        let neighbours = trees_of(&store.old.prove(gap).unwrap()).remove(0);
        assert_eq!(forge(&|tree| *tree = neighbours.clone()), Err(Error::Incomplete), "{gap}");
    }
}

#[test]
fn no_row_or_page_of_a_range_can_be_left_out() {
    let store = TwoRuns::new();
    let proof = store.everything();
    let range = |proofs: &[u8]| store.digest.range(b"", None, proofs).map(|entries| entries.len());
    assert_eq!(range(&proof), Ok(8));
    for (tree, keys) in ["1fx", "0bdz", "abcdefgh"].into_iter().enumerate() {
        for key in keys.chars() {
            let mut trees = trees_of(&proof);
            trees[tree].hide(&key.to_string());
            assert_eq!(range(&rebuilt(&proof, &trees)), Err(Error::Incomplete), "{key}");
        }
    }
    let pages: Vec<_> = store.signed.prove_range(..).page_size(300).map(Result::unwrap).collect();
    assert!(pages.len() > 2);
    assert!(range(&pages.concat()) == Ok(8));
    for lost in 0..pages.len() {
        assert!(range(&[&pages[..lost], &pages[lost + 1..]].concat().concat()).is_err());
    }
    assert!(range(&Envelope { next: None, ..envelope(&pages[0]) }.encode()).is_err());
}

#[test]
fn a_proof_serves_for_no_other_key_keyspace_store_or_time() {
    let TwoRuns { db, old, signed, digest } = TwoRuns::new();
    let twin = TwoRuns::new();
    let absent = signed.prove("cc").unwrap();
    assert_eq!(digest.get("c", &absent), Err(Error::OtherQuestion));
    let relabelled =
        Envelope { asked: Span { start: b"e", end: Some(b"e\0") }, ..envelope(&absent) };
    assert!(digest.get("e", &relabelled.encode()).is_err());

    let other =
        db.keyspace_with("other", KeyspaceOptions::new().proofs(true)).unwrap().digest().unwrap();
    assert_eq!(accept(&db, 0, &other.prove("c").unwrap()), Err(Error::OtherKeyspace));
    assert_eq!(accept(&db, 0, &twin.signed.prove("c").unwrap()), Err(Error::Signature));

    let stale = old.prove("b").unwrap();
    assert_eq!(accept(&db, signed.sequence(), &stale), Err(Error::Stale));
    assert_eq!(digest.get("b", &stale), Err(Error::OtherDigest));
    let challenger =
        Verifier::new(db.public_key().unwrap(), "default", Freshness::Challenge([1; 32]));
    assert!(challenger.digest(db.digest_for([1; 32]).unwrap().as_bytes()).is_ok());
    for replayed in [signed.clone(), db.digest_for([2; 32]).unwrap()] {
        assert_eq!(challenger.digest(replayed.as_bytes()), Err(Error::Stale));
    }

    let (statement, signature) = signed.as_bytes().split_at(signed.as_bytes().len() - 64);
    for change in [|runs: &mut Vec<_>| runs.reverse(), |runs: &mut Vec<_>| _ = runs.remove(0)] {
        let mut statement = Statement::decode(statement).unwrap();
        change(&mut statement.runs);
        assert_eq!(
            accept(&db, 0, &[&statement.encode(), signature].concat()),
            Err(Error::Signature)
        );
    }
}

#[test]
fn no_byte_can_be_flipped_or_cut_off() {
    let store = TwoRuns::new();
    let check = |proof: &[u8]| accept(&store.db, 0, proof)?.check(proof);
    let point_proofs = ["c", "cc", "f"].map(|key| store.signed.prove(key).unwrap());
    for proof in point_proofs.into_iter().chain([store.everything()]) {
        check(&proof).unwrap();
        for at in 0..proof.len() {
            let mut flipped = proof.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(check(&flipped).is_err(), "{at}");
            assert!(check(&proof[..at]).is_err(), "{at}");
        }
        // The checksum is no defence, so the trees must do without it.
        for bit in 0..8 * envelope(&proof).trees.len() {
            let mut trees = envelope(&proof).trees.to_vec();
            trees[bit / 8] ^= 1 << (bit % 8);
            let forged = Envelope { trees: &trees, ..envelope(&proof) }.encode();
            assert!(store.digest.check(&forged).is_err(), "{bit}");
        }
    }
}
