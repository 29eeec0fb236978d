/// Declares types that can be sent and compared.
macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        $item
    )*};
}

mod byte_lists;
mod evolvable;
mod shapes;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::value::FORMAT;
use super::{COMPACT, Form, MAX_ATTACHMENTS, MAX_STREAMS, Payload, Shape};
use crate::bulk::BULK_THRESHOLD;
use crate::{Bulk, Error, ErrorKind, Streaming};

const LIMIT: usize = 64 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Boxed(Box<Tree>),
    Pair(u128, Option<Bulk>),
    Named { children: BTreeMap<String, Vec<Tree>> },
}

fn encode(value: &impl Serialize, form: Form, limit: usize) -> Result<Payload, Error> {
    super::encode::<_, COMPACT>(value, form, limit, &mut Vec::new())
}

fn decode<T: Serialize + DeserializeOwned>(
    payload: Payload,
    form: Form,
    nesting: usize,
) -> Result<T, Error> {
    super::decode::<T, COMPACT>(payload, &mut [], form, nesting)
}

fn refusal<T: Serialize + DeserializeOwned + std::fmt::Debug>(body: &[u8]) -> String {
    let payload = Payload::new([body, &[0; Shape::BYTES]].concat(), Vec::new(), 0);
    let error = decode::<T>(payload, Form::Reply, 64).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadMessage);
    error.to_string()
}

#[test]
fn large_bulks_travel_beside_the_body_uncopied_and_small_ones_in_it() {
    let (large, small) =
        (Bulk::from(vec![1; BULK_THRESHOLD]), Bulk::from(vec![2; BULK_THRESHOLD - 1]));
    let children = vec![
        Tree::Pair(7, Some(small)),
        Tree::Boxed(Tree::Pair(u128::MAX, Some(large.clone())).into()),
    ];
    let tree = Tree::Named { children: [("é".into(), children)].into() };
    let payload = encode(&tree, Form::Reply, LIMIT).unwrap();
    assert_eq!(
        payload.attachments.iter().map(|bulk| bulk.as_ptr()).collect::<Vec<_>>(),
        [large.as_ptr()]
    );
    assert_eq!(decode::<Tree>(payload, Form::Reply, 64).unwrap(), tree);
}

#[test]
fn bulks_past_the_attachment_limit_keep_their_order() {
    let values: Vec<_> = (0..200).map(|fill| Bulk::from(vec![fill; BULK_THRESHOLD])).collect();
    let payload = encode(&values, Form::Reply, LIMIT).unwrap();
    assert_eq!(payload.attachments.len(), MAX_ATTACHMENTS);
    assert_eq!(decode::<Vec<Bulk>>(payload, Form::Reply, 64).unwrap(), values);
}

#[test]
fn outside_a_call_a_bulk_is_plain_bytes() {
    let bulk = Bulk::from(vec![1, 2]);
    assert_eq!(bincode::serde::encode_to_vec(&bulk, FORMAT).unwrap(), [2, 1, 2]);
    assert_eq!(bincode::serde::decode_from_slice(&[2, 1, 2], FORMAT).unwrap(), (bulk.clone(), 3));
    assert_eq!(serde_json::to_string(&bulk).unwrap(), "[1,2]");
    assert_eq!(serde_json::from_str::<Bulk>("[1,2]").unwrap(), bulk);
}

#[test]
fn the_size_limit_counts_body_and_attachments() {
    let too_large =
        |result: Result<Payload, Error>| result.unwrap_err().kind() == ErrorKind::TooLarge;
    assert!(too_large(encode(&"x".repeat(100), Form::Reply, 100)));
    assert!(too_large(encode(&Bulk::from(vec![0; BULK_THRESHOLD]), Form::Reply, BULK_THRESHOLD)));
    assert_eq!(encode(&7_u8, Form::Reply, 100).unwrap().body[..1], [7]);
}

#[test]
fn bytes_that_do_not_fit_the_type_are_named() {
    assert!(refusal::<u8>(&[1, 2, 3]).contains("2 trailing bytes"));
    assert!(refusal::<(u8, u8)>(&[1]).contains("missing"));
    assert!(refusal::<Tree>(&[9]).contains("variant index"));
    assert!(refusal::<Bulk>(&[0]).contains("bulk value is missing"));
    let extra = Payload::new(vec![0; Shape::BYTES], vec![Bulk::new()], 0);
    assert!(
        decode::<()>(extra, Form::Reply, 64)
            .unwrap_err()
            .to_string()
            .contains("1 bulk values too many")
    );
}

#[test]
fn claimed_lengths_and_depths_cost_nothing() {
    let enormous = [253, 255, 255, 255, 255, 255, 255, 255, 63];
    assert!(refusal::<String>(&enormous).contains("missing"));
    assert!(refusal::<Bulk>(&[&[1][..], &enormous].concat()).contains("missing"));
    assert!(refusal::<Vec<()>>(&enormous).contains("more elements"));
    assert!(refusal::<BTreeMap<(), ()>>(&enormous).contains("more elements"));
    assert!(refusal::<Tree>(&[1; 1_000_000]).contains("ipc.limits.nesting"));
}

fn no_items() -> Streaming<u8> {
    Streaming::new(futures_util::stream::empty())
}

#[test]
fn a_stream_is_sent_once_and_only_in_a_call() {
    let stream = no_items();
    assert!(serde_json::to_string(&stream).unwrap_err().to_string().contains("only be part of"));
    assert!(serde_json::from_str::<Streaming<u8>>("null").is_err());
    assert_eq!(encode(&stream, Form::Reply, LIMIT).unwrap().streams, 1);
    assert!(encode(&stream, Form::Reply, LIMIT).unwrap_err().to_string().contains("sent before"));
    assert!(refusal::<Streaming<u8>>(&[]).contains("a stream is missing"));
}

#[test]
fn a_message_has_a_limited_number_of_streams() {
    let with = |count| {
        let streams: Vec<_> = std::iter::repeat_with(no_items).take(count).collect();
        encode(&streams, Form::Reply, LIMIT)
    };
    assert_eq!(usize::from(with(MAX_STREAMS).unwrap().streams), MAX_STREAMS);
    assert!(with(MAX_STREAMS + 1).unwrap_err().to_string().contains("over 128 streams"));
}
