//! A `Vec<u8>` moves in one piece, and is the same on the wire as any other list of bytes.

use std::collections::VecDeque;

use serde::de::{SeqAccess, Visitor};

use super::*;
use crate::codec::EVOLVABLE;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Holder<T> {
    inner: Result<Option<T>, ()>,
}

fn holder<T>(bytes: T) -> Holder<T> {
    Holder { inner: Ok(Some(bytes)) }
}

fn cross<T: Serialize + DeserializeOwned, const IS_EVOLVABLE: bool>(sent: &impl Serialize) -> T {
    let payload =
        crate::codec::encode::<_, IS_EVOLVABLE>(sent, Form::Reply, LIMIT, &mut Vec::new());
    crate::codec::decode::<T, IS_EVOLVABLE>(payload.unwrap(), &mut [], Form::Reply, 64).unwrap()
}

#[test]
fn it_is_read_in_one_piece_wherever_it_stands() {
    // One by one, serde starts with at most 1 MiB, and doubles that.
    let sent = holder(vec![200_u8; (1 << 20) + 1]);
    for received in [cross::<Holder<Vec<u8>>, COMPACT>(&sent), cross::<_, EVOLVABLE>(&sent)] {
        assert_eq!(received, sent);
        assert_eq!(received.inner.unwrap().unwrap().capacity(), (1 << 20) + 1);
    }
}

#[test]
fn it_is_interchangeable_with_other_lists_of_bytes() {
    let (list, queue) = (holder(vec![1_u8, 255]), holder(VecDeque::from([1_u8, 255])));
    assert_eq!(encode(&list, Form::Reply, LIMIT), encode(&queue, Form::Reply, LIMIT));
    assert_eq!(cross::<Holder<VecDeque<u8>>, EVOLVABLE>(&list), queue);
    assert_eq!(cross::<Holder<Vec<u8>>, EVOLVABLE>(&queue), list);
}

/// Makes a `Vec<u8>`, but from wider numbers.
struct Halves;

impl<'de> Visitor<'de> for Halves {
    type Value = Vec<u8>;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut numbers: A) -> Result<Vec<u8>, A::Error> {
        let halves = std::iter::from_fn(|| numbers.next_element::<u16>().transpose());
        halves.map(|number| Ok((number? / 2) as u8)).collect()
    }
}

#[test]
fn a_visitor_of_the_users_own_still_gets_its_elements() {
    #[derive(Serialize, Deserialize)]
    struct Halved(#[serde(deserialize_with = "halves")] Vec<u8>);

    fn halves<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        input.deserialize_seq(Halves)
    }
    assert_eq!(cross::<Halved, EVOLVABLE>(&vec![8_u8, 6]).0, [4, 3]);
}
