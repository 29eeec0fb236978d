use super::*;

fn user(name: &str, groups: &[&str]) -> Subject {
    Subject {
        name: name.into(),
        groups: groups.iter().map(|&group| group.into()).collect(),
        is_superuser: false,
        heeds_modes: true,
    }
}

fn owned(owner: Option<&str>, group: Option<&str>) -> Attributes {
    Attributes {
        owner: owner.map(Into::into),
        group: group.map(Into::into),
        ..Attributes::default()
    }
}

/// All is alice's and of the group staff, except `/tmp/bobs`.
fn tree() -> Recorded {
    let mut fs = Recorded::new();
    for name in ["/private/f", "/shared/f", "/shared/locked/f", "/tmp/f", "/tmp/bobs"] {
        fs.write(name, false).unwrap();
    }
    for (name, mode) in [
        ("/private", 0o700),
        ("/shared", 0o775),
        ("/shared/f", 0o640),
        ("/tmp", 0o1777),
        ("/tmp/f", 0o666),
    ] {
        fs.set(name, Attributes { mode: Some(mode), ..Attributes::default() }).unwrap();
    }
    fs.set("/tmp/bobs", owned(Some("bob"), None)).unwrap();
    fs
}

#[test]
fn each_operation_needs_what_hdfs_asks() {
    let namespace = tree().namespace;
    let users = [user("alice", &["ops"]), user("bob", &["staff"]), user("eve", &[])];
    let check = |expected: &str, operation: &dyn Fn(&Subject) -> FsResult<()>| {
        let allowed = users.iter().filter(|user| {
            operation(user)
                .inspect_err(|error| {
                    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}")
                })
                .is_ok()
        });
        assert_eq!(allowed.map(|user| &*user.name).collect::<Vec<_>>().join(" "), expected);
        operation(&superuser()).unwrap();
    };
    let hidden = namespace.look_up(&path("/private/f")).unwrap();
    let private = namespace.look_up(&path("/private")).unwrap();
    check("alice", &|user| namespace.list_inode(user, private, "", 1).map(drop));
    check("alice", &|user| namespace.plan_delete_inode(user, hidden).map(drop));
    check("alice", &|user| namespace.status(user, &path("/private/f")).map(drop));
    check("alice", &|user| namespace.check_readable(user, hidden));
    check("alice", &|user| namespace.list(user, &path("/private"), "", 1).map(drop));
    check("alice", &|user| summarize(&namespace, user, &path("/")).map(drop));
    check("alice bob eve", &|user| namespace.status(user, &path("/shared/f")).map(drop));
    check("alice bob", &|user| {
        namespace.reach_file(user, &path("/shared/f"), Rights::READ).map(drop)
    });
    check("alice", &|user| namespace.plan_append(user, &path("/shared/f"), "w").map(drop));
    check("", &|user| namespace.plan_directory(user, &path("/new"), 0o755, false).map(drop));
    check("alice bob eve", &|user| {
        namespace.plan_directory(user, &path("/shared"), 0o755, true).map(drop)
    });
    for (name, expected) in
        [("/shared/new/f", "alice bob"), ("/shared/f", "alice"), ("/tmp/f", "alice")]
    {
        check(expected, &|user| namespace.plan_file(user, &path(name), &new_file(true)).map(drop));
    }
    for (name, expected) in [
        ("/shared/f", "alice bob"),
        ("/shared/locked", "alice"),
        ("/tmp/f", "alice"),
        ("/tmp/bobs", "alice bob"),
    ] {
        check(expected, &|user| check_delete(&namespace, user, &path(name)));
    }
    for (from, to, expected) in [
        ("/shared/f", "/tmp/g", "alice bob"),
        ("/tmp/bobs", "/private/g", "alice"),
        ("/tmp/bobs", "/tmp/f", "alice"),
    ] {
        check(expected, &|user| {
            namespace.plan_rename(user, &path(from), &path(to), true).map(drop)
        });
    }
    for (new, expected) in [
        (Attributes { mode: Some(0), ..Attributes::default() }, "alice"),
        (Attributes { modified_ms: Some(0), ..Attributes::default() }, "alice bob eve"),
        (owned(Some("bob"), None), ""),
        (owned(Some("alice"), Some("ops")), "alice"),
        (owned(None, Some("staff")), ""),
    ] {
        check(expected, &|user| namespace.plan_attributes(user, &path("/tmp/f"), &new).map(drop));
    }
}

#[test]
fn a_refusal_has_hdfs_words() {
    let refusal = tree()
        .namespace
        .plan_directory(&user("eve", &[]), &path("/shared/x"), 0, false)
        .unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "Permission denied: user=eve, access=WRITE, inode=\"/shared/x\":alice:staff:drwxrwxr-x"
    );
}
