//! The rules of `docs/architecture.md` that the compiler doesn't enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::support::*;

type Module = Vec<String>;

/// The code of each file under `folder` without its comments and tests, by its module path.
fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let child = [parent.clone(), vec![name.clone()]].concat();
        if path.is_dir() {
            read_modules(&path, &child, modules);
        } else if path.extension() == Some("rs".as_ref()) && name != "tests" && name != "main" {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.split("\nmod tests {").next().unwrap().lines();
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ");
            modules.insert(if name == "mod" || name == "lib" { parent.clone() } else { child }, code);
        }
    }
}

/// The files that `module` names in a path.
fn imports(module: &Module, modules: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let paths = Regex::new(r"((?:\w+::)+)(\w+|\{[^;]*\})").unwrap();
    let mut found = BTreeSet::new();
    for captures in paths.captures_iter(&modules[module]) {
        for last in captures[2].trim_matches(['{', '}']).split(',').map(str::trim).filter(|last| !last.is_empty()) {
            let mut path = module.clone();
            for segment in format!("{}{last}", &captures[1]).split("::") {
                match segment {
                    "crate" => path.clear(),
                    "super" => _ = path.pop(),
                    "self" => {}
                    name => path.push(name.to_owned()),
                }
            }
            let is_own = ["crate::", "super::"].iter().any(|start| captures[1].starts_with(start));
            let file = (0..=path.len()).rev().map(|length| path[..length].to_vec()).find(|at| modules.contains_key(at));
            found.extend(file.filter(|file| file != module && (is_own || file.len() > module.len())));
        }
    }
    found
}

#[test]
fn no_files_import_one_another_in_a_ring() {
    for root in ["src", "crates/engine/src"] {
        let mut modules = BTreeMap::new();
        read_modules(&project(root), &Module::new(), &mut modules);
        let mut graph: BTreeMap<_, _> =
            modules.keys().map(|module| (module.clone(), imports(module, &modules))).collect();
        assert!(graph.values().map(BTreeSet::len).sum::<usize>() > 200);
        // A file that imports nothing that is left, or that nothing left imports, is in no ring.
        while let Some(outside) = graph.clone().into_iter().find_map(|(module, imports)| {
            let is_imported = graph.values().any(|others| others.contains(&module));
            (!is_imported || imports.iter().all(|other| !graph.contains_key(other))).then_some(module)
        }) {
            graph.remove(&outside);
        }
        let describe = |(module, imports): (&Module, &BTreeSet<Module>)| {
            let imports = imports.iter().filter(|other| graph.contains_key(*other)).map(|other| other.join("::"));
            format!("{} -> {}", module.join("::"), imports.collect::<Vec<_>>().join(", "))
        };
        assert!(graph.is_empty(), "in {root}:\n{}", graph.iter().map(describe).collect::<Vec<_>>().join("\n"));
    }
}

#[test]
fn each_module_imports_only_those_that_the_manual_lists_after_it() {
    let manual = fs::read_to_string(project("docs/architecture.md")).unwrap();
    for root in ["src", "crates/engine/src"] {
        let table = manual.split_once(&format!("| Module in `{root}`")).unwrap().1.lines().skip(2);
        let order: Vec<_> = table.map_while(|row| row.split('`').nth(1)).collect();
        let rank = |module: &Module| {
            module
                .first()
                .map(|top| order.iter().position(|listed| listed == top).expect("the manual lists each module"))
        };
        let mut modules = BTreeMap::new();
        read_modules(&project(root), &Module::new(), &mut modules);
        for module in modules.keys() {
            for imported in imports(module, &modules).iter().filter(|imported| !imported.is_empty()) {
                assert!(rank(module) <= rank(imported), "{module:?} imports {imported:?}");
            }
        }
    }
}

#[test]
fn the_engine_needs_nothing_of_the_daemon() {
    let arguments = ["tree", "--offline", "--package", "intaked-engine", "--edges", "normal", "--prefix", "none"];
    let tree = run(Command::new(env!("CARGO")).args(arguments).current_dir(project(""))).ok().out;
    let crates: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(crates.contains("sha2") && crates.is_disjoint(&["tokio", "rusqlite", "notify", "clap"].into()), "{tree}");
}
