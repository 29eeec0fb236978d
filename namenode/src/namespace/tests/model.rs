//! Random changes, against a model that keeps whole paths and shares no code with the namespace.

use std::collections::BTreeMap;

use fastrand::Rng;
use verbline_protocol::ErrorKind::{self, *};

use super::*;

#[derive(Debug, Clone, PartialEq)]
struct Node {
    mode: u16,
    /// A file's length, and whether it is open.
    file: Option<(u64, bool)>,
}

/// By path; the root is not in it.
#[derive(Default)]
struct Model(BTreeMap<String, Node>);

fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').skip(1).map(|(end, _)| &path[..end])
}

fn is_below(path: &str, top: &str) -> bool {
    parents(path).any(|parent| parent == top)
}

impl Model {
    fn get(&mut self, path: &str) -> Result<&mut Node, ErrorKind> {
        self.0.get_mut(path).ok_or(NotFound)
    }

    fn has_children(&self, top: &str) -> bool {
        self.0.keys().any(|path| is_below(path, top))
    }

    fn check_parents(&self, path: &str, may_lack: bool) -> Result<(), ErrorKind> {
        parents(path).try_for_each(|parent| match self.0.get(parent) {
            Some(node) if node.file.is_some() => Err(NotDirectory),
            None if !may_lack => Err(NotFound),
            _ => Ok(()),
        })
    }

    fn put(&mut self, path: &str, node: Node, parents_mode: u16) {
        for parent in parents(path) {
            self.0.entry(parent.into()).or_insert(Node { mode: parents_mode, file: None });
        }
        self.0.insert(path.into(), node);
    }

    fn mkdir(&mut self, path: &str, with_parents: bool) -> Result<(), ErrorKind> {
        match self.0.get(path) {
            Some(node) if with_parents && node.file.is_none() => Ok(()),
            Some(_) => Err(AlreadyExists),
            None => self
                .check_parents(path, with_parents)
                .map(|()| self.put(path, Node { mode: 0o700, file: None }, 0o700)),
        }
    }

    fn create(&mut self, path: &str, overwrite: bool) -> Result<(), ErrorKind> {
        let above = parents(path).filter_map(|parent| self.0.get(parent)).last();
        let parents_mode = above.map_or(0o755, |node| node.mode) | 0o700;
        match self.0.get(path).map(|node| node.file) {
            Some(None) => Err(IsDirectory),
            Some(Some((_, true))) if !overwrite => Err(AnotherWriter),
            Some(_) if !overwrite => Err(AlreadyExists),
            _ => self.check_parents(path, true).map(|()| {
                self.put(path, Node { mode: 0o644, file: Some((0, true)) }, parents_mode)
            }),
        }
    }

    fn append(&mut self, path: &str) -> Result<(), ErrorKind> {
        let (_, is_open) = self.get(path)?.file.as_mut().ok_or(IsDirectory)?;
        if std::mem::replace(is_open, true) { Err(AnotherWriter) } else { Ok(()) }
    }

    fn rename(&mut self, from: &str, to: &str, overwrite: bool) -> Result<(), ErrorKind> {
        let moves_file = self.get(from)?.file.is_some();
        match self.0.get(to).map(|node| node.file) {
            _ if !moves_file && is_below(to, from) => return Err(OwnSubtree),
            None => self.check_parents(to, false)?,
            Some(_) if !overwrite => return Err(AlreadyExists),
            Some(_) if from == to => return Ok(()),
            Some(None) if moves_file => return Err(IsDirectory),
            Some(None) if self.has_children(to) => return Err(NotEmpty),
            Some(Some(_)) if !moves_file => return Err(NotDirectory),
            Some(_) => drop(self.0.remove(to)),
        }
        let moved = |path: String| {
            if path == from || is_below(&path, from) {
                format!("{to}{}", &path[from.len()..])
            } else {
                path
            }
        };
        self.0 = std::mem::take(&mut self.0)
            .into_iter()
            .map(|(path, node)| (moved(path), node))
            .collect();
        Ok(())
    }

    fn delete(&mut self, top: &str, recursive: bool) -> Result<(), ErrorKind> {
        self.get(top)?;
        if !recursive && self.has_children(top) {
            return Err(NotEmpty);
        }
        self.0.retain(|path, _| path != top && !is_below(path, top));
        Ok(())
    }
}

/// Everything that paged listings show.
fn listed(namespace: &Namespace) -> BTreeMap<String, Node> {
    let mut found = BTreeMap::new();
    let mut unlisted = vec![(String::new(), String::new())];
    while let Some((directory, after)) = unlisted.pop() {
        let page =
            namespace.list(&superuser(), &path(&format!("{directory}/")), &after, 3).unwrap();
        assert!(page.items.iter().map(|status| &status.name).is_sorted());
        unlisted.extend(
            page.items
                .last()
                .filter(|_| page.has_more)
                .map(|last| (directory.clone(), last.name.clone())),
        );
        for status in page.items {
            let name = format!("{directory}/{}", status.name);
            let file = (!status.is_directory).then_some((status.length, status.is_being_written));
            unlisted.extend(status.is_directory.then(|| (name.clone(), String::new())));
            assert_eq!(found.insert(name, Node { mode: status.mode, file }), None);
        }
    }
    found
}

/// One step of the writer of an open file. Returns the bytes that it added, and whether it closed
/// it.
fn step_of_writer(fs: &mut Recorded, name: &str, random: &mut Rng) -> (u64, bool) {
    let lease = Lease { file: fs.namespace.look_up(&path(name)).unwrap(), holder: "w".into() };
    let last = fs.namespace.file(lease.file).unwrap().blocks.last().copied();
    let pending = fs.namespace.pending(lease.file).map(|pending| pending.block);
    let grown = pending
        .map(|block| Block { length: BLOCK_SIZE.min(block.length + random.u64(1..400)), ..block });
    let added = grown.zip(pending).map_or(0, |(grown, pending)| grown.length - pending.length);
    let (outcome, effect) = match (random.u8(..6), grown, last) {
        (0, ..) => {
            (fs.run(|namespace| namespace.plan_complete(&lease, grown.or(last))), (added, true))
        }
        (1, Some(grown), _) => {
            (fs.run(|namespace| namespace.plan_commit_length(&lease, grown)), (added, false))
        }
        (2, Some(grown), _) => {
            fs.run(|namespace| namespace.plan_issue_stamp(&lease, grown.id)).unwrap();
            (
                fs.run(|namespace| {
                    namespace.plan_commit_pipeline(
                        &lease,
                        Block { stamp: namespace.last_stamp(), ..grown },
                        &PIPELINE[..1],
                    )
                }),
                (0, false),
            )
        }
        (3, Some(grown), _) => {
            fs.run(|namespace| Ok(namespace.plan_recovery(&lease))).unwrap();
            let (length, added) =
                if random.bool() { (grown.length, added) } else { (grown.length - added, 0) };
            (
                fs.run(|namespace| {
                    Ok(namespace.plan_recovered(
                        lease.file,
                        namespace.last_stamp(),
                        Block { stamp: namespace.last_stamp(), length, ..grown },
                    ))
                }),
                (added, true),
            )
        }
        (1..4, None, Some(last)) => (
            fs.run(|namespace| {
                namespace.plan_reopen_block(&lease, last, |_| Some(PIPELINE.into()))
            }),
            (0, false),
        ),
        _ => (fs.add_block(&lease, grown.or(last)).map(|_| None), (added, false)),
    };
    outcome.map(|_| effect).unwrap()
}

#[test]
fn random_changes_match_a_model_and_the_journal_and_images_give_the_same_state() {
    for seed in 0..200 {
        let mut fs = Recorded::new();
        let mut model = Model::default();
        let mut random = Rng::with_seed(seed);
        let width = random.u8(2..20);
        let mut snapshots = Vec::new();
        for step in 0..400 {
            let mut random_name = || {
                (0..random.usize(1..4))
                    .map(|depth| format!("/{}", random.u8(..if depth == 0 { width } else { 3 })))
                    .collect::<String>()
            };
            let name = random_name();
            let other = random_name();
            let flag = random.bool();
            let (found, expected) = match random.u8(..12) {
                0 | 1 => (fs.create(&name, flag).map(drop), model.create(&name, flag)),
                2 => (fs.mkdir(&name, flag), model.mkdir(&name, flag)),
                3 | 4 => (fs.rename(&name, &other, flag), model.rename(&name, &other, flag)),
                5 => (fs.delete(&name, flag), model.delete(&name, flag)),
                6 | 7 => (
                    fs.run(|namespace| namespace.plan_append(&superuser(), &path(&name), "w"))
                        .map(drop),
                    model.append(&name),
                ),
                8 => (
                    fs.set(&name, Attributes { mode: Some(step), ..Attributes::default() }),
                    model.get(&name).map(|node| node.mode = step),
                ),
                _ => {
                    let open = model.0.iter_mut().filter_map(|(name, node)| {
                        Some((name, node.file.as_mut().filter(|file| file.1)?))
                    });
                    if let Some((name, file)) = random.choice(open.take(2).collect::<Vec<_>>()) {
                        let (added, is_closed) = step_of_writer(&mut fs, name, &mut random);
                        *file = (file.0 + added, !is_closed);
                    }
                    (Ok(()), Ok(()))
                }
            };
            assert_eq!(found, expected, "seed {seed}, step {step}: {name} {other} {flag}");
            assert_eq!(listed(&fs.namespace), model.0, "seed {seed}, step {step}");
            if step % 100 == 0 {
                snapshots.push(fs.namespace.snapshot().unwrap());
            }
        }
        // Each snapshot is read only now, after the namespace has moved on.
        for start in snapshots.iter().map(restored).chain([Namespace::default()]) {
            assert!(fs.replayed_onto(start) == fs.namespace, "seed {seed}");
        }
        (0..width).for_each(|name| {
            assert_eq!(
                fs.delete(&format!("/{name}"), true),
                model.delete(&format!("/{name}"), true)
            )
        });
        let left = (
            fs.namespace.inode_count(),
            fs.namespace.directories.len(),
            fs.namespace.block_count(),
            fs.namespace.writers().len(),
        );
        assert_eq!(left, (1, 1, 0, 0), "seed {seed}");
        fs.freed.sort();
        assert_eq!(fs.freed, fs.added_blocks(), "seed {seed}");
    }
}
