//! A value arrives as it was sent or not at all, and sound types always arrive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU8, Ordering};

use proptest::collection::{hash_map, hash_set, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serializer};

use super::*;

fn cross<Received: Serialize + DeserializeOwned>(sent: &impl Serialize) -> Result<Received, Error> {
    decode(encode(sent, Form::Reply, LIMIT)?, Form::Reply, 64)
}

/// JSON has the names and kinds that bincode leaves out, so it says what a value means.
fn meaning(value: &impl Serialize) -> serde_json::Value {
    serde_json::to_value(value).unwrap()
}

/// Alone, in a collection, and with bytes after it that a misreading could borrow.
#[track_caller]
fn assert_same_or_refused<Received>(sent: &(impl Serialize + Debug), padding: &[u8])
where
    Received: Serialize + DeserializeOwned + Debug,
{
    fn check<R: Serialize + DeserializeOwned + Debug>(sent: impl Serialize + Debug) {
        match cross::<R>(&sent) {
            Ok(received) => assert_eq!(meaning(&received), meaning(&sent), "{received:?}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::BadMessage, "{error}"),
        }
    }
    check::<Received>(sent);
    check::<Vec<Received>>(vec![sent, sent]);
    check::<(Received, Vec<u8>)>((sent, padding));
}

types! {
    struct Transfer { from: u64, to: u64 }
    struct ReorderedTransfer { to: u64, from: u64 }
    struct RenamedTransfer { #[serde(rename = "from")] payer: u64, to: u64 }
    enum Light { Red, Green, Amber(u8) }
    enum ReorderedLight { Green, Red, Amber(u8) }
    enum LongerLight { Red, Green, Amber(u8), Off }
    #[allow(dead_code, reason = "the skipped variant is never made")]
    enum Skipping { Keep, #[serde(skip)] Internal, Archive, Delete }
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        low: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        high: Option<u8>,
    }
    struct SparseTuple(#[serde(skip_serializing_if = "Option::is_none")] Option<u8>, u8);
    struct UserId(u64);
    struct GroupId(u64);

    #[serde(try_from = "String", into = "String")]
    struct Absolute(String);
    enum Sound {
        #[serde(alias = "Nothing")]
        Empty,
        Path(Absolute),
        Address(SocketAddr),
        Bulk(Bulk),
        Owner(UserId, GroupId),
        Set(HashSet<Option<i16>>),
        Map(HashMap<String, Sound>),
        Fields {
            #[serde(alias = "elements", default)]
            list: Vec<Sound>,
            #[serde(skip)]
            cache: u8,
            next: Option<Box<Sound>>,
        },
    }
}

impl TryFrom<String> for Absolute {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        if path.starts_with('/') { Ok(Self(path)) } else { Err("it is relative") }
    }
}

impl From<Absolute> for String {
    fn from(path: Absolute) -> Self {
        path.0
    }
}

fn lights() -> impl Strategy<Value = Light> {
    prop_oneof![Just(Light::Red), Just(Light::Green), any::<u8>().prop_map(Light::Amber)]
}

fn sound_values() -> impl Strategy<Value = Sound> {
    let bulk_lengths = prop_oneof![0..9_usize, Just(BULK_THRESHOLD)];
    let leaf = prop_oneof![
        Just(Sound::Empty),
        "/[a-z]{0,9}".prop_map(|path| Sound::Path(Absolute(path))),
        any::<([u8; 4], u16)>().prop_map(|address| Sound::Address(address.into())),
        bulk_lengths.prop_map(|length| Sound::Bulk(vec![7; length].into())),
        any::<(u64, u64)>().prop_map(|(user, group)| Sound::Owner(UserId(user), GroupId(group))),
        hash_set(any::<Option<i16>>(), 0..9).prop_map(Sound::Set),
    ];
    leaf.prop_recursive(4, 40, 6, |inner| {
        let fields = (vec(inner.clone(), 0..6), option::of(inner.clone().prop_map(Box::new)));
        prop_oneof![
            hash_map("[a-z]{0,3}", inner, 0..6).prop_map(Sound::Map),
            fields.prop_map(|(list, next)| Sound::Fields { list, cache: 0, next }),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn sound_types_raise_no_false_alarm(value in sound_values()) {
        prop_assert_eq!(cross::<Sound>(&value), Ok(value));
    }

    #[test]
    fn a_changed_type_gives_the_same_value_or_an_error(
        from in prop_oneof![0..4_u64, any::<u64>()],
        to in 0..4_u64,
        lights in vec(lights(), 0..5),
        padding in vec(0..3_u8, 0..4),
    ) {
        assert_same_or_refused::<ReorderedTransfer>(&Transfer { from, to }, &padding);
        assert_same_or_refused::<Vec<ReorderedLight>>(&lights, &padding);
        assert_same_or_refused::<i64>(&from, &padding);
        assert_same_or_refused::<Option<u64>>(&from, &padding);
        assert_same_or_refused::<Option<u64>>(&(from, to), &padding);
        assert_same_or_refused::<bool>(&to, &padding);
        assert_same_or_refused::<String>(&padding, &padding);
        assert_same_or_refused::<BTreeMap<u8, i8>>(&BTreeMap::from([(1_u8, 2_u8)]), &padding);
    }

    #[test]
    fn a_type_that_skips_gives_the_same_value_or_an_error(
        low in option::of(0..3_u8),
        high in option::of(0..3_u8),
        variant in prop::sample::select(vec![Skipping::Keep, Skipping::Archive, Skipping::Delete]),
        padding in vec(0..3_u8, 0..4),
    ) {
        assert_same_or_refused::<Skipping>(&variant, &padding);
        assert_same_or_refused::<Sparse>(&Sparse { low, high }, &padding);
        assert_same_or_refused::<SparseTuple>(&SparseTuple(low, high.unwrap_or(1)), &padding);
    }
}

#[test]
fn swapped_variants_do_not_cancel_out_in_a_collection() {
    let error = cross::<Vec<ReorderedLight>>(&vec![Light::Red, Light::Green]).unwrap_err();
    assert!(error.to_string().contains("another value than was sent"), "{error}");
}

#[test]
fn swapped_newtypes_in_a_tuple_are_refused() {
    assert!(cross::<(GroupId, UserId)>(&(UserId(1), GroupId(2))).is_err());
}

#[test]
fn appended_variants_and_renames_that_keep_the_wire_name_still_cross() {
    assert_eq!(cross(&Light::Amber(3)), Ok(LongerLight::Amber(3)));
    assert_eq!(cross(&LongerLight::Green), Ok(Light::Green));
    assert_eq!(cross(&Transfer { from: 1, to: 2 }), Ok(RenamedTransfer { payer: 1, to: 2 }));
    assert_eq!(cross(&7_u64), Ok(UserId(7)));
}

#[test]
fn reordered_arguments_are_refused() {
    let form = |names| Form::Arguments(Shape::of_arguments(names));
    let payload = encode(&(1_u64, 2_u64), form(&["from", "to"]), LIMIT).unwrap();
    assert!(decode::<(u64, u64)>(payload.clone(), form(&["to", "from"]), 64).is_err());
    assert_eq!(decode(payload, form(&["from", "to"]), 64), Ok((UserId(1), 2_u64)));
}

#[test]
fn a_value_that_changes_while_it_is_sent_raises_no_false_alarm() {
    struct Growing(AtomicU8);

    impl Serialize for Growing {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(0..self.0.fetch_add(1, Ordering::Relaxed))
        }
    }

    assert_eq!(cross(&Growing(2.into())), Ok(vec![0_u8, 1]));
}

#[test]
fn a_type_that_bincode_cannot_carry_is_named_and_the_other_end_is_not_blamed() {
    types! {
        #[serde(tag = "kind")]
        enum Tagged { Only { number: u8 } }
        #[serde(untagged)]
        enum Untagged { Number(u8) }
        struct Flat { #[serde(flatten)] inner: Transfer }
    }

    let errors = [
        (cross::<serde_json::Value>(&serde_json::json!({"a": 1})).err(), "serde_json::Value"),
        (cross::<Tagged>(&Tagged::Only { number: 1 }).err(), "serde(tag)"),
        (cross::<Untagged>(&Untagged::Number(1)).err(), "serde(untagged)"),
        (cross::<Flat>(&Flat { inner: Transfer { from: 1, to: 2 } }).err(), "serde(flatten)"),
        (cross::<Sparse>(&Sparse { low: None, high: None }).err(), "`low`"),
    ];
    for (error, cause) in errors {
        let text = error.unwrap().to_string();
        assert!(text.contains("bincode cannot carry") && text.contains(cause), "{text}");
        assert!(text.contains("evolvable") && !text.contains("check that both ends"), "{text}");
    }
}
