//! What a job file does not say, and the user may.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
};

use drover_api::{JobSpec, SpecError};

use crate::tree::{Block, Data};

/// The key of a job's `meta` that lists its waivers, with commas between them.
pub const WAIVERS_KEY: &str = "drover_waive";

/// A slow server core, so that a translated request errs towards too much.
pub const MHZ_PER_CORE: NonZeroU32 = NonZeroU32::new(2000).unwrap();

#[derive(Clone, Debug)]
pub struct Options {
    pub mhz_per_core: NonZeroU32,
    /// For tasks that have no image, or no fixed one: by the task's name. `None` is for all that have none.
    pub images: BTreeMap<Option<String>, String>,
    /// The host volumes that have one path on all nodes, which then need not declare them.
    pub host_volumes: BTreeMap<String, String>,
    /// The host volumes that are PersistentVolumeClaims.
    pub claims: BTreeSet<String>,
    /// The host volumes that hold the same data on every node.
    pub shared_volumes: BTreeSet<String>,
    /// Host paths that hold the same data on every node.
    pub shared_paths: Vec<String>,
    /// The numbers of users and groups that a file names.
    pub ids: BTreeMap<String, u32>,
    /// The pool of a job that names none, in place of `default`.
    pub node_pool: Option<String>,
    /// The names of the refusals that the user accepts.
    pub waivers: BTreeSet<String>,
    /// The controller's own check of a spec, so that the importer refuses just what the controller would.
    pub check: fn(&JobSpec) -> Result<(), SpecError>,
}

impl Options {
    /// For a user who has said nothing more.
    pub fn new(check: fn(&JobSpec) -> Result<(), SpecError>) -> Self {
        Self {
            mhz_per_core: MHZ_PER_CORE,
            images: BTreeMap::new(),
            host_volumes: BTreeMap::new(),
            claims: BTreeSet::new(),
            shared_volumes: BTreeSet::new(),
            shared_paths: Vec::new(),
            ids: BTreeMap::new(),
            node_pool: None,
            waivers: BTreeSet::new(),
            check,
        }
    }

    pub(crate) fn with_waivers_of(&self, job: &Block) -> Self {
        let blocks =
            job.body.blocks.iter().filter(|block| block.kind == "meta").map(|block| &block.body.attributes);
        let maps = job.body.attributes.iter().filter_map(|attribute| match &attribute.value.data {
            Data::Object(entries) if attribute.name == "meta" => Some(entries),
            _ => None,
        });
        let mut options = self.clone();
        for entry in blocks.chain(maps).flatten().filter(|entry| entry.name == WAIVERS_KEY) {
            if let Data::Text(names) = &entry.value.data {
                options.waivers.extend(names.as_str().split(',').map(|name| name.trim().to_owned()));
            }
        }
        options
    }
}
