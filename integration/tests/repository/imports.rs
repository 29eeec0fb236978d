//! No source files import each other in a circle, whether they are siblings or parent and child.
//!
//! A file imports the file that defines a name which it uses. A re-export is seen through, so a
//! `mod.rs` may gather its children's names. Code for tests is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemUse, UseTree, Visibility};

use crate::root;

/// The parts of a path such as `crate::store::Store`.
type Segments = Vec<String>;

/// What one file defines and mentions.
#[derive(Default)]
struct Module {
    file: PathBuf,
    children: Vec<String>,
    defined: BTreeSet<String>,
    /// The path behind each name that a `use` brings in.
    used: BTreeMap<String, Segments>,
    /// The modules of each `use …::*`.
    globs: Vec<Segments>,
    mentioned: Vec<Segments>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::List(list) if list.path.is_ident("cfg") => list.tokens.to_string() == "test",
        other => other.path().segments.last().is_some_and(|last| last.ident == "test"),
    })
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let below = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (path, name) = match tree {
            UseTree::Path(path) => {
                self.add_use(&below(&path.ident), &path.tree, is_private);
                return;
            }
            UseTree::Group(group) => {
                group.items.iter().for_each(|tree| self.add_use(prefix, tree, is_private));
                return;
            }
            UseTree::Glob(_) => {
                self.globs.push(prefix.to_vec());
                return;
            }
            UseTree::Name(name) if name.ident == "self" => {
                (prefix.to_vec(), prefix.last().unwrap().clone())
            }
            UseTree::Name(name) => (below(&name.ident), name.ident.to_string()),
            UseTree::Rename(rename) => (below(&rename.ident), rename.rename.to_string()),
        };
        if is_private {
            self.mentioned.push(path.clone());
        }
        // `use name::name` would otherwise resolve to itself for ever.
        if path[0] != name {
            self.used.insert(name, path);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Mod(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return,
        };
        if is_for_tests(attributes) {
            return;
        }
        self.defined.extend(name.map(ToString::to_string));
        match item {
            Item::Mod(child) if child.content.is_none() => {
                self.children.push(child.ident.to_string());
            }
            // An inline module's own `use` lines must not hide those of its file.
            Item::Mod(_) => {
                let used = self.used.clone();
                visit::visit_item(self, item);
                self.used = used;
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(&[], &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentioned.push(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

/// A crate's files, by their paths from its root.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(&mut self, at: Segments, file: PathBuf, folder: &Path) {
        let syntax = syn::parse_file(&std::fs::read_to_string(&file).unwrap()).unwrap();
        let mut module = Module { file, ..Module::default() };
        module.visit_file(&syntax);
        for child in &module.children {
            let folder = folder.join(child);
            let files = [folder.with_extension("rs"), folder.join("mod.rs")];
            let file = files.into_iter().find(|file| file.exists()).unwrap();
            self.read([&at[..], std::slice::from_ref(child)].concat(), file, &folder);
        }
        self.0.insert(at, module);
    }

    /// The module that `path`, as written in the module `at`, leads to, and the name in it if the
    /// path goes on to one. `None` for another crate's name.
    fn resolve(&self, at: &[String], path: &[String]) -> Option<(Segments, Option<String>)> {
        let module = &self.0[at];
        let Some((first, rest)) = path.split_first() else { return Some((at.to_vec(), None)) };
        match first.as_str() {
            "crate" => return self.resolve(&[], rest),
            "self" => return self.resolve(at, rest),
            "super" => return self.resolve(at.split_last()?.1, rest),
            _ => {}
        }
        let is_child = module.children.contains(first);
        if is_child && !rest.is_empty() {
            return self.resolve(&[at, std::slice::from_ref(first)].concat(), rest);
        }
        if module.defined.contains(first) {
            return Some((at.to_vec(), Some(first.clone())));
        }
        if is_child {
            return Some(([at, std::slice::from_ref(first)].concat(), None));
        }
        if let Some(used) = module.used.get(first) {
            return self.resolve(at, &[used, rest].concat());
        }
        let globbed = module.globs.iter().map(|glob| [at, glob].concat());
        let mut children = globbed.filter(|child| self.0.contains_key(child));
        let owner = children.find(|child| self.0[child].defined.contains(first))?;
        Some((owner, Some(first.clone())))
    }

    /// Each circle, as the imports that make it.
    fn circles(&self) -> Vec<Vec<String>> {
        let mut graph = DiGraphMap::<&Path, String>::new();
        for (at, module) in &self.0 {
            for path in &module.mentioned {
                if let Some((other, Some(name))) = self.resolve(at, path)
                    && other != *at
                {
                    graph.add_edge(&module.file, &self.0[&other].file, name);
                }
            }
        }
        let imports_within = |files: Vec<&Path>| {
            let edges = graph.all_edges();
            edges
                .filter(|(from, to, _)| files.contains(from) && files.contains(to))
                .map(|(from, to, name)| format!("{from:?} uses {name} of {to:?}"))
                .collect()
        };
        let groups = tarjan_scc(&graph).into_iter();
        groups.filter(|files| files.len() > 1).map(imports_within).collect()
    }
}

fn circles_from(top: PathBuf) -> Vec<Vec<String>> {
    let mut sources = Crate::default();
    sources.read(Vec::new(), top.clone(), top.parent().unwrap());
    sources.circles()
}

#[test]
fn a_circle_is_found_through_a_re_export_and_through_a_parent() {
    let circles_with_b = |b: &str| {
        let folder = tempfile::tempdir().unwrap();
        let lib = "mod a; mod b; pub use a::*; pub use b::B; fn top(_: b::B) {}";
        for (name, text) in [("lib.rs", lib), ("a.rs", "use crate::B; struct A(B);"), ("b.rs", b)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        circles_from(folder.path().join("lib.rs")).len()
    };
    assert_eq!(circles_with_b("struct B; #[cfg(test)] use crate::A;"), 0);
    assert_eq!(circles_with_b("struct B(crate::A);"), 1);
    assert_eq!(circles_with_b("use super::top; struct B;"), 1);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let crates = std::fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path());
    let tops: Vec<_> = crates
        .chain([root().join("rpc/macros")])
        .flat_map(|folder| ["src/lib.rs", "src/main.rs"].map(|top| folder.join(top)))
        .filter(|top| top.exists())
        .collect();
    assert!(tops.contains(&root().join("namenode/src/lib.rs")));
    let circles: Vec<_> = tops.into_iter().flat_map(circles_from).collect();
    let report: Vec<_> = circles.iter().map(|imports| imports.join("\n")).collect();
    assert!(circles.is_empty(), "move what these share:\n\n{}", report.join("\n\n"));
}
