//! One suite of calls, run on every transport.
//!
//! The RDMA variants are ignored unless asked for. They use this host's first usable port, or
//! the one in `VERBLINE_TEST_DEVICE`.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod bulk;
mod failures;
mod fixture;
mod lifecycle;
mod traffic;

use fixture::Setup;

macro_rules! suite {
    ($name:ident: $setup:expr $(, #[$attribute:meta])?) => {
        mod $name {
            suite!(@tests $setup, [$($attribute)?],
                traffic::every_size_around_each_threshold_comes_back_unchanged,
                traffic::sixty_four_mebibytes_come_back_unchanged,
                traffic::bulk_values_may_stand_anywhere_in_a_message,
                traffic::a_thousand_calls_run_at_once,
                traffic::a_slow_handler_does_not_hold_up_fast_ones,
                traffic::a_small_call_passes_a_large_one,
                traffic::a_fast_sender_never_overruns_a_slow_receiver,
                traffic::callers_wait_for_a_full_window,
                traffic::a_handler_sees_its_peer_deadline_and_metadata,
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
                lifecycle::a_dead_server_fails_calls_at_once_and_they_are_not_repeated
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
suite!(rdma: crate::Setup::RDMA, #[ignore = "needs an RDMA device: run integration/test"]);
suite!(rdma_with_no_pool: crate::Setup::pool_of(0), #[ignore = "needs an RDMA device: run integration/test"]);
suite!(rdma_with_a_pool_of_one: crate::Setup::pool_of(1), #[ignore = "needs an RDMA device: run integration/test"]);
