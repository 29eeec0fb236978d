//! One suite of calls and streams, run on every transport.
//!
//! The RDMA variants are ignored unless asked for. They use this host's first usable port, or
//! the one in `VERBLINE_TEST_DEVICE`.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod broken_streams;
mod bulk;
mod evolution;
mod fail_over;
mod failures;
mod fixture;
mod flows;
mod interceptors;
mod lifecycle;
mod memory;
mod one_way;
mod regions;
mod streams;
mod traffic;
mod types;

use fixture::Setup;

macro_rules! suite {
    ($name:ident: $setup:expr $(, #[$attribute:meta])?) => {
        mod $name {
            suite!(@tests $setup, [$($attribute)?],
                traffic::every_size_around_each_threshold_comes_back_unchanged,
                traffic::a_very_large_value_comes_back_unchanged,
                traffic::bulk_values_may_stand_anywhere_in_a_message,
                traffic::a_thousand_calls_run_at_once,
                traffic::a_slow_handler_does_not_hold_up_fast_ones,
                traffic::a_handler_that_keeps_its_thread_holds_up_no_call_that_came_with_it,
                traffic::a_small_call_passes_a_large_one,
                traffic::a_fast_sender_never_overruns_a_slow_receiver,
                traffic::callers_wait_for_a_full_window,
                traffic::a_handler_sees_its_peer_deadline_and_metadata,
                traffic::long_polls_do_not_lock_out_other_methods,
                traffic::replies_far_beyond_the_servers_buffers_all_arrive,
                traffic::an_inline_method_runs_in_the_connections_task_until_it_waits,
                failures::a_services_own_error_stays_apart,
                failures::a_missed_deadline_may_have_run_and_cancels_the_handler,
                failures::cancelling_during_a_bulk_transfer_frees_everything,
                failures::a_panic_fails_only_its_own_call,
                failures::an_unknown_method_fails_only_its_own_call,
                failures::mismatched_types_fail_only_their_own_call,
                failures::messages_over_the_limit_are_refused,
                lifecycle::shutdown_finishes_calls_in_flight_and_refuses_new_ones,
                lifecycle::shutdown_cancels_what_outlasts_the_grace,
                lifecycle::a_client_reconnects_to_a_restarted_server,
                lifecycle::dropping_the_last_handle_frees_both_ends,
                lifecycle::a_dead_server_fails_calls_at_once_and_they_are_not_repeated,
                lifecycle::a_context_that_is_kept_holds_no_slot_and_delays_no_shutdown,
                streams::small_items_keep_their_order_and_share_sends,
                streams::items_of_every_size_keep_their_order_both_ways_at_once,
                streams::each_item_goes_out_as_soon_as_it_is_made,
                streams::streams_may_stand_anywhere_in_a_message,
                streams::a_stalled_reader_holds_back_only_its_own_source,
                streams::stalled_streams_stay_within_the_servers_limit,
                streams::idle_streams_up_to_the_limit_hold_up_nothing,
                streams::a_stream_outlasts_its_calls_deadline_and_its_clients_handle,
                broken_streams::dropping_the_reader_drops_the_source,
                broken_streams::a_source_that_fails_or_panics_is_an_error_after_its_items,
                broken_streams::an_item_that_cannot_cross_fails_only_its_own_stream,
                broken_streams::a_call_that_fails_drops_its_sources,
                broken_streams::an_upload_that_is_dropped_or_late_never_looks_finished,
                broken_streams::a_killed_server_is_an_error_at_the_reader_and_drops_the_source,
                broken_streams::a_killed_client_is_an_error_at_the_reader_and_drops_the_source,
                broken_streams::shutdown_lets_a_stream_finish_and_breaks_one_that_outlasts_the_grace,
                evolution::an_older_and_a_newer_end_work_in_both_directions,
                evolution::streams_evolve_too_and_one_that_is_not_wanted_is_dropped,
                interceptors::they_wrap_the_call_in_order_and_see_method_peer_and_metadata,
                interceptors::a_refusal_is_typed_and_says_whether_the_call_ran,
                interceptors::towers_layers_fit_at_both_ends,
                fail_over::calls_move_to_the_next_address_and_the_state_can_be_watched,
                fail_over::a_server_is_stopped_and_started_under_load_with_no_failed_call,
                fail_over::a_frozen_server_is_passed_over,
                fail_over::only_calls_that_did_not_run_or_are_idempotent_are_repeated,
                fail_over::handlers_and_streams_learn_that_the_server_is_draining,
                regions::a_reply_of_any_size_lands_in_its_slice_and_nowhere_else,
                regions::several_values_follow_each_other_with_the_large_ones_first,
                regions::a_reply_that_does_not_fit_or_a_slice_that_is_held_fails_only_its_call,
                regions::items_land_in_the_slices_that_are_chosen_for_them,
                regions::a_read_of_an_item_may_be_dropped_at_any_point_and_begun_again,
                regions::a_cancelled_call_gives_its_slice_back_and_never_writes_to_it_after_that,
                one_way::the_caller_waits_for_room_but_not_for_the_handler,
                one_way::calls_outlive_their_handle
            );
        }
    };
    (@tests $setup:expr, $attributes:tt, $($module:ident::$test:ident),*) => {
        $(suite!(@test $setup, $attributes, $module::$test);)*
    };
    (@test $setup:expr, [$($attribute:meta)?], $module:ident::$test:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $(#[$attribute])?
        async fn $test() {
            crate::fixture::bounded(crate::$module::$test($setup)).await;
        }
    };
}

suite!(tcp: crate::Setup::TCP);
suite!(tcp_sealed: crate::Setup::TCP.sealing(verbline_rpc::Sealing::Messages));
suite!(tcp_all_sealed: crate::Setup::TCP.sealing(verbline_rpc::Sealing::All));
suite!(rdma: crate::Setup::RDMA, #[ignore = "needs an RDMA device: run integration/test"]);
suite!(rdma_sealed_with_no_pool: crate::Setup::pool_of(0).sealing(verbline_rpc::Sealing::Messages), #[ignore = "needs an RDMA device: run integration/test"]);
suite!(rdma_all_sealed_with_a_pool_of_one: crate::Setup::pool_of(1).sealing(verbline_rpc::Sealing::All), #[ignore = "needs an RDMA device: run integration/test"]);
