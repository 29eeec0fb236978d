//! What the compiler says of a trait that cannot be a service, and where it points.
//! `TRYBUILD=overwrite` rewrites the expected text.

#[test]
fn misuse_gives_one_error_that_names_the_cause() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
