//! Cutting messages into frames, and joining them again.

use super::simulation::*;
use crate::Limits;
use crate::machine::frame::{Frame, MIN_ROOM, MessagePosition};
use crate::machine::{CallId, PieceData, Terms};

#[test]
fn messages_arrive_whole_however_their_pieces_are_split_between_the_paths() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let terms = || Terms { has_bulk_path: true, ..Terms::with_limits(&Limits::default()) };
        let mut ends = Simulation::between(terms(), terms(), 0);
        let mut sent = Vec::new();
        for _ in 0..8 {
            let payload = random_payload(&mut random);
            sent.push((ends.call(0, payload.clone()), payload));
        }
        while ends.step_to_server(MIN_ROOM) | ends.client.machine.outbox().has_transfers() {
            let outbox = ends.client.machine.outbox();
            match outbox.take_transfer(20_000) {
                Some(piece) if random.bool() => assert!(outbox.send_as_fragments(piece)),
                Some(piece) => ends
                    .server
                    .machine
                    .on_piece(piece.position, PieceData::Borrowed(&piece.data))
                    .unwrap(),
                None => {}
            }
        }
        let arrivals = std::iter::from_fn(|| ends.next_arrival());
        let mut received: Vec<_> = arrivals.map(|(call, payload)| (call.id, payload)).collect();
        received.sort_by_key(|(id, _)| *id);
        assert_eq!(received, sent, "seed {seed}");
    }
}

#[test]
fn small_and_medium_messages_pass_a_large_one_without_starving_it() {
    let mut ends = Simulation::with(|limits| limits.calls_in_flight = 1 << 16);
    let large = ends.call(0, body(400_000));
    ends.step_to_server(MIN_ROOM);
    let medium = ends.call(0, body(20_000));
    let mut arrived = Vec::new();
    let mut sends = 0;
    while !arrived.contains(&large) {
        sends += 1;
        for _ in 0..50 {
            ends.call(0, body(100));
        }
        ends.step_to_server(MIN_ROOM);
        arrived.extend(std::iter::from_fn(|| ends.next_arrival()).map(|(call, _)| call.id));
        assert!(sends < 350, "the large message starved");
        assert!(sends < 40 || arrived.contains(&medium), "the medium message waited");
    }
    assert_eq!(arrived[0], CallId(2));
}

#[test]
fn sixty_four_small_calls_pack_into_two_sends() {
    let mut ends = Simulation::new();
    let calls: Vec<_> = (0..64).map(|_| ends.call(0, body(72))).collect();
    assert_eq!(std::iter::from_fn(|| ends.step_to_server(MIN_ROOM).then_some(())).count(), 2);
    assert_eq!(ends.arrivals(), calls);
}

#[test]
fn a_piece_outside_its_message_is_a_violation() {
    let mut ends = Simulation::new();
    let id = ends.call(0, body(10_000)).message();
    ends.step_to_server(MIN_ROOM);
    for (part, offset) in [(0, 9_999), (0, u32::MAX), (1, 0)] {
        let fragment = Frame::Fragment(MessagePosition { id, part, offset }, &[1, 2]);
        let error = ends.server.machine.on_frame(fragment).unwrap_err();
        assert!(error.to_string().contains("outside its message"), "{error}");
    }
}

#[test]
fn a_frame_of_an_unknown_kind_or_with_bytes_to_spare_is_refused() {
    assert!(Frame::read(&mut &[200, 0, 0, 0][..]).is_err());
    assert!(Frame::read(&mut &[6, 1, 0, 0, 77][..]).is_err());
}
