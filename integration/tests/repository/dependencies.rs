//! What the crates may depend on.

use std::process::Command;

use spdx::{Expression, ParseMode};

/// None of these asks more of a program that embeds Verbline than to keep its notice.
const LICENCES: &[&str] = &[
    "MIT",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "Unicode-3.0",
    "Zlib",
    "bzip2-1.0.6",
];
/// From the bottom up. A crate imports only those of earlier layers.
const LAYERS: &[&[&str]] = &[
    &["verbline-rpc-macros", "verbline-disk"],
    &["verbline-rpc"],
    &["verbline-conf", "verbline-protocol"],
    &["verbline-access", "verbline-transfer"],
    &["verbline-hadoop"],
    &["verbline-client", "verbline-namenode", "verbline-datanode"],
    &["verbline-python", "verbline-web"],
    &["verbline"],
];

/// The name and licence of everything that `package` is built from.
fn dependencies(package: &str) -> Vec<(String, String)> {
    let options = ["--locked", "--edges=normal,build", "--prefix=none", "--format={p}|{l}|"];
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--package", package])
        .args(options)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let parse = |line: &str| {
        (line.split(' ').next().unwrap().into(), line.split('|').nth(1).unwrap().into())
    };
    String::from_utf8(output.stdout).unwrap().lines().skip(1).map(parse).collect()
}

fn is_allowed(licence: &str) -> bool {
    Expression::parse_mode(licence, ParseMode::LAX).is_ok_and(|choices| {
        choices.evaluate(|choice| choice.license.id().is_some_and(|id| LICENCES.contains(&id.name)))
    })
}

#[test]
fn every_dependency_has_a_permissive_licence() {
    assert_eq!(["MIT OR GPL-3.0", "MIT AND GPL-3.0", ""].map(is_allowed), [true, false, false]);
    let all = ["verbline", "verbline-python"].map(dependencies).concat();
    assert!(all.iter().any(|(name, _)| name == "tokio"));
    for (name, licence) in all {
        assert!(is_allowed(&licence), "{name} is under {licence:?}");
    }
}

#[test]
fn imports_point_one_way() {
    for (layer, packages) in LAYERS.iter().enumerate() {
        for package in *packages {
            for (name, _) in
                dependencies(package).iter().filter(|(name, _)| name.starts_with("verbline"))
            {
                assert!(
                    LAYERS[..layer].concat().contains(&name.as_str()),
                    "{package} imports {name}"
                );
            }
        }
    }
}
