//! An evolvable value arrives as it was sent, as far as the receiver has fields for it, or not at
//! all.

use std::collections::HashMap;
use std::fmt::Debug;
use std::net::SocketAddr;

use serde_json::json;

use super::*;
use crate::codec::{self, EVOLVABLE};

fn write(value: &impl Serialize, limit: usize) -> Result<Payload, Error> {
    codec::encode::<_, EVOLVABLE>(value, Form::Reply, limit, &mut Vec::new())
}

fn read<T: Serialize + DeserializeOwned>(payload: Payload) -> Result<T, Error> {
    codec::decode::<T, EVOLVABLE>(payload, &mut [], Form::Reply, 64)
}

fn cross<T: Serialize + DeserializeOwned>(sent: &impl Serialize) -> Result<T, Error> {
    read(write(sent, LIMIT)?)
}

types! {
    struct Field<T> { value: T }
    struct Flattened<T> { before: u8, #[serde(flatten)] rest: Field<T> }
    #[serde(tag = "kind")]
    enum Tagged<T> { Other, One { value: T } }
    #[serde(tag = "kind", content = "content")]
    enum Adjacent<T> { Other, One(T) }
    #[serde(untagged)]
    enum Untagged<T> { Other { value: T, absent: u8 }, One { value: T } }
    struct Id(u64);
    struct Marker;
    #[serde(untagged)]
    enum Anything { Id(Id), Text(String), Numbers(Vec<u64>), Data(Bulk) }
    struct Old { name: String, retired: Bulk, data: Bulk, count: u32 }
    struct New {
        #[serde(default)]
        added: Vec<u16>,
        count: Option<u64>,
        data: Bulk,
        name: String,
    }
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        low: Option<u8>,
        high: Option<u8>,
    }
    enum Light { Red, Amber(u8), Green { seconds: u8 } }
    enum OlderLight { Green { seconds: u8 }, #[serde(other)] Unknown }
    enum PlainLight { Red, Amber }
    struct Chain(Option<Box<Chain>>);
}

/// Alone, and in each kind of type whose input serde buffers.
#[track_caller]
fn assert_survives<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned>(value: T) {
    #[track_caller]
    fn check<T: Debug + PartialEq + Serialize + DeserializeOwned>(sent: T) {
        assert_eq!(cross::<T>(&sent), Ok(sent));
    }
    check(value.clone());
    check(Flattened { before: 1, rest: Field { value: value.clone() } });
    check(Tagged::One { value: value.clone() });
    check(Adjacent::One(value.clone()));
    check(Untagged::One { value });
}

#[track_caller]
fn assert_refused<T: Debug + Serialize + DeserializeOwned>(sent: &impl Serialize, cause: &str) {
    let error = cross::<T>(sent).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadMessage);
    assert!(error.to_string().contains(cause), "{error}");
}

fn large(fill: u8) -> Bulk {
    vec![fill; BULK_THRESHOLD].into()
}

#[test]
fn every_kind_of_value_survives() {
    assert_survives((true, -1_i8, u64::MAX, i64::MIN, 0.1_f32, 0.1_f64, 'é', "text".to_owned()));
    assert_survives(json!({"a": [1, -2, 0.5, null, "b", {"c": {}}]}));
    assert_survives("[::1]:80".parse::<SocketAddr>().unwrap());
    assert_survives(vec![Light::Red, Light::Amber(1), Light::Green { seconds: 2 }]);
    assert_survives(BTreeMap::from([((1_u8, 2_u8), Id(3))]));
    assert_survives([Sparse { low: None, high: Some(1) }, Sparse { low: Some(1), high: None }]);
    assert_survives(vec![0_u8, 255]);
    let wide = (u128::MAX, i128::MIN, i128::MAX, -1_i128);
    assert_eq!(cross(&wide), Ok(wide));
}

#[test]
fn a_some_never_collapses() {
    assert_survives([None, Some(None), Some(Some(None)), Some(Some(Some(0_u8)))]);
    assert_survives((Some(()), Some(Marker), Some(json!(null)), None::<()>));
    assert_survives(Chain(Some(Box::new(Chain(Some(Box::new(Chain(None))))))));
    assert_survives([None, Some(Bulk::new()), Some(large(1))]);
}

#[test]
fn a_bulk_is_never_taken_for_anything_else_nor_anything_else_for_it() {
    for data in [Bulk::new(), "text".into(), large(b'a')] {
        assert_survives(vec![
            Anything::Data(data),
            Anything::Id(Id(0)),
            Anything::Numbers(vec![1]),
        ]);
    }
    assert_refused::<String>(&Bulk::from("text"), "invalid type");
    assert_refused::<Bulk>(&0_u8, "expected a `Bulk`");
    assert_refused::<Bulk>(&HashMap::from([((), 0_u8)]), "expected a `Bulk`");
}

#[test]
fn large_bulks_are_not_copied_even_through_serdes_buffer_and_those_past_the_limit_still_arrive() {
    let value: Vec<_> = (0..200).map(large).collect();
    let Ok(Untagged::One { value: received }) =
        cross::<Untagged<Vec<Bulk>>>(&Untagged::One { value: value.clone() })
    else {
        panic!("it is another variant")
    };
    assert_eq!(received, value);
    let uncopied = received.iter().zip(&value).filter(|(new, old)| new.as_ptr() == old.as_ptr());
    assert_eq!(uncopied.count(), MAX_ATTACHMENTS);
}

#[test]
fn fields_can_be_added_removed_and_reordered_and_a_skipped_bulk_shifts_no_other() {
    let old = Old { name: "n".into(), retired: large(1), data: large(2), count: 3 };
    let new = New { added: vec![], count: Some(3), data: large(2), name: "n".into() };
    assert_eq!(cross(&old), Ok(new.clone()));
    assert_refused::<Old>(&new, "missing field `retired`");
}

#[test]
fn variants_go_by_name_and_other_takes_those_that_are_new() {
    let sent = [Light::Green { seconds: 2 }, Light::Amber(1), Light::Red];
    let older = [OlderLight::Green { seconds: 2 }, OlderLight::Unknown, OlderLight::Unknown];
    assert_eq!(cross(&sent), Ok(older));
    assert_refused::<PlainLight>(&Light::Green { seconds: 2 }, "unknown variant `Green`");
    assert_refused::<PlainLight>(&Light::Amber(1), "in `Amber`: invalid type");
    assert_refused::<Light>(&PlainLight::Amber, "a variant with content");
}

#[test]
fn a_value_that_would_change_is_refused() {
    assert_refused::<Field<u8>>(&Field { value: 256 }, "in `value`: invalid value");
    assert_refused::<u128>(&-1_i128, "invalid value");
    assert_refused::<i128>(&u128::MAX, "invalid value");
    assert_refused::<f32>(&0.1_f64, "would round");
    assert_refused::<f64>(&u64::MAX, "would round");
    assert_eq!(cross::<(f32, f64)>(&(0.5_f64, 3_u8)), Ok((0.5, 3.0)));
    assert_refused::<PlainLight>(&0_u8, "invalid type");
    assert_refused::<Field<u8>>(&(1_u8,), "invalid type: sequence");
    assert_refused::<Field<u8>>(&BTreeMap::from([(0_u8, 1_u8)]), "invalid type: integer");
    assert_refused::<(u8, u8)>(&(1, 2, 3), "1 elements too many");
}

#[test]
fn ends_with_different_encodings_are_told_so() {
    let plain = encode(&1_u8, Form::Reply, LIMIT).unwrap();
    assert!(read::<u8>(plain).unwrap_err().to_string().contains("evolvable only at the receiver"));
    let error = decode::<u8>(write(&1_u8, LIMIT).unwrap(), Form::Reply, 64).unwrap_err();
    assert!(error.to_string().contains("evolvable only at the sender"));
}

#[test]
fn claimed_lengths_and_depths_cost_nothing_and_a_peers_text_is_made_safe() {
    fn refusal<T: Debug + Serialize + DeserializeOwned>(body: &[u8]) -> String {
        let payload = Payload::new([body, b"evolving"].concat(), Vec::new(), 0);
        read::<T>(payload).unwrap_err().to_string()
    }
    assert!(refusal::<Vec<()>>(&[0xdd, 255, 255, 255, 255]).contains("more elements"));
    assert!(refusal::<String>(&[0xdb, 255, 255, 255, 255]).contains("missing"));
    assert!(refusal::<serde_json::Value>(&[0x91; 1_000_000]).contains("ipc.limits.nesting"));
    assert!(
        refusal::<Tagged<u8>>(&[0x81, 0xa1, b'a'].repeat(100_000)).contains("ipc.limits.nesting")
    );
    assert!(refusal::<Chain>(&[1]).contains("ipc.limits.nesting"));
    let ignored = [&b"\x81\xa1a"[..], &[0x91; 1_000_000], &[1]].concat();
    assert!(refusal::<Field<u8>>(&ignored).contains("missing field `value`"));
    let text = cross::<Light>(&"\nforged".repeat(1000)).unwrap_err().to_string();
    assert!(!text.contains("\nforged") && text.len() < 3000, "{text}");
}

#[test]
fn the_size_limit_holds_for_collections_of_unknown_length_too() {
    #[derive(Serialize)]
    struct Open(#[serde(serialize_with = "evens")] u8);

    fn evens<S: serde::Serializer>(end: &u8, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq((0..*end).filter(|number| number % 2 == 0))
    }
    assert_eq!(cross::<Vec<u8>>(&Open(40)).unwrap().len(), 20);
    let fits = |limit| write(&Open(40), limit).map_err(|error| error.kind()).map(drop);
    assert_eq!(
        [20, 22, 23].map(fits),
        [Err(ErrorKind::TooLarge), Err(ErrorKind::TooLarge), Ok(())]
    );
}

/// As in MessagePack's specification.
#[test]
fn an_ordinary_value_is_plain_messagepack() {
    let body = &write(&json!({"compact": true, "schema": 0}), LIMIT).unwrap().body;
    assert_eq!(body, b"\x82\xa7compact\xc3\xa6schema\x00evolving");
}

#[tokio::test]
async fn an_untagged_enum_puts_a_small_value_into_its_destination_once() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Number(Bulk, u8),
        Text(Bulk, String),
    }
    let sent = Either::Text("abc".into(), "text".into());
    let region = crate::Region::new(vec![0; 3]);
    let destination = region.as_destination(std::time::Duration::ZERO).await.unwrap();
    assert_eq!(codec::place_small_values(&destination, || cross(&sent)), Ok(sent));
    assert_eq!(*region.read().await.unwrap(), *b"abc");
}
