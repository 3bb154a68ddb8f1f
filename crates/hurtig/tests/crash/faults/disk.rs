//! What a power cut leaves of a folder, worked out from the log of `shim.c`.
//!
//! A file has the contents of its last sync, and a folder the names of its last sync. A rename is
//! atomic, so a sync of the folder that a file was moved to takes it from its old one. What a failed
//! sync did not write is never written, as on Linux, unless the file is written to again.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

/// Each path under a folder, with its contents unless it is a folder.
pub(super) type Tree = BTreeMap<PathBuf, Option<Vec<u8>>>;

pub(super) struct Disk {
    root: PathBuf,
    nodes: Vec<Node>,
    /// Inodes are used again, so this has the latest node of each.
    by_inode: HashMap<u64, usize>,
}

#[derive(Default)]
struct Node {
    contents: Vec<u8>,
    /// Each name's node, and whether that is a folder.
    entries: BTreeMap<String, (usize, bool)>,
    has_lost_writes: bool,
}

fn under(root: &Path) -> impl Iterator<Item = DirEntry> {
    WalkDir::new(root).min_depth(1).into_iter().map(Result::unwrap)
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

pub(super) fn read_tree(root: &Path) -> Tree {
    let contents = |path: &Path| path.is_file().then(|| fs::read(path).unwrap());
    let relative = |path: &Path| path.strip_prefix(root).unwrap().to_owned();
    under(root).map(|entry| (relative(entry.path()), contents(entry.path()))).collect()
}

impl Disk {
    /// Makes `root` hold exactly this tree, all of it durable.
    pub(super) fn with(root: &Path, tree: &Tree) -> Self {
        if root.exists() {
            fs::remove_dir_all(root).unwrap();
        }
        fs::create_dir(root).unwrap();
        let mut disk = Self { root: root.to_owned(), nodes: Vec::new(), by_inode: HashMap::new() };
        disk.node(inode(root));
        for (path, contents) in tree {
            let path = root.join(path);
            contents
                .as_ref()
                .map_or_else(|| fs::create_dir(&path), |all| fs::write(&path, all))
                .unwrap();
            let (node, parent) =
                (disk.node(inode(&path)), disk.node(inode(path.parent().unwrap())));
            let name = path.file_name().unwrap().to_str().unwrap().to_owned();
            disk.nodes[parent].entries.insert(name, (node, contents.is_none()));
            disk.nodes[node].contents = contents.clone().unwrap_or_default();
        }
        disk
    }

    fn node(&mut self, inode: u64) -> usize {
        *self.by_inode.entry(inode).or_insert_with(|| {
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        })
    }

    pub(super) fn replay(&mut self, log: &str) {
        for line in
            log.lines().filter(|line| !line.starts_with("call") && !line.starts_with("fault"))
        {
            let words: Vec<_> = line.split(' ').collect();
            let inode = words[1].parse().unwrap();
            if words[0] == "created" {
                self.by_inode.remove(&inode);
            }
            let node = self.node(inode);
            match words[0] {
                "created" | "written" => self.nodes[node].has_lost_writes = false,
                "sync-failed" => self.nodes[node].has_lost_writes = true,
                "file" if self.nodes[node].has_lost_writes => {}
                "file" => self.nodes[node].contents = from_hex(words[2]),
                "folder" => self.sync_folder(node, words[2..].as_chunks().0),
                other => panic!("unknown event `{other}`"),
            }
        }
    }

    fn sync_folder(&mut self, folder: usize, entries: &[[&str; 4]]) {
        self.nodes[folder].entries.clear();
        for &[kind, inode, links, name] in entries {
            let entry = (self.node(inode.parse().unwrap()), kind == "folder");
            if entry.1 || links == "1" {
                self.nodes.iter_mut().for_each(|node| node.entries.retain(|_, old| *old != entry));
            }
            self.nodes[folder].entries.insert(name.to_owned(), entry);
        }
    }

    /// What is left if nothing that was not synced reached the disk.
    pub(super) fn only_synced(&self) -> Tree {
        let (mut tree, mut folders) = (Tree::new(), vec![(PathBuf::new(), 0)]);
        while let Some((path, folder)) = folders.pop() {
            for (name, &(node, is_folder)) in &self.nodes[folder].entries {
                tree.insert(
                    path.join(name),
                    (!is_folder).then(|| self.nodes[node].contents.clone()),
                );
                folders.extend(is_folder.then(|| (path.join(name), node)));
            }
        }
        tree
    }

    /// What is left if every change to a folder reached the disk, but no other write.
    pub(super) fn only_names(&self) -> Tree {
        let mut tree = read_tree(&self.root);
        for (path, contents) in &mut tree {
            let node = self.by_inode.get(&inode(&self.root.join(path)));
            let synced = node.map(|&node| self.nodes[node].contents.clone()).unwrap_or_default();
            *contents = contents.as_ref().map(|_| synced);
        }
        tree
    }
}

fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}
