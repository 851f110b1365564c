//! Jobs, allocations and nodes in the JSON that Nomad's clients read. All of it is a function of the fleet.

pub mod allocation;
pub mod deployment;
pub mod evaluation;
pub mod job;
pub mod node;
pub mod plan;

use drover_api::quantity::Amount;
use drover_jobspec::MHZ_PER_CORE;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Indexes {
    pub create_index: u64,
    pub modify_index: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Resources {
    #[serde(rename = "CPU")]
    cpu: u64,
    #[serde(rename = "MemoryMB")]
    memory: u64,
    #[serde(rename = "DiskMB")]
    disk: u64,
}

impl Resources {
    fn new(cpu: Amount, memory: Amount) -> Self {
        let megahertz = cpu.thousandths().saturating_mul(MHZ_PER_CORE.get().into()) / 1000;
        Self { cpu: megahertz, memory: memory.whole_units().div_ceil(1 << 20), disk: 0 }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            cpu: self.cpu.saturating_add(other.cpu),
            memory: self.memory.saturating_add(other.memory),
            disk: 0,
        }
    }

    fn as_reserved(self) -> Reserved {
        Reserved {
            cpu: Cpu { cpu_shares: self.cpu },
            memory: Memory { memory: self.memory },
            disk: Disk { disk: self.disk },
        }
    }
}

/// The same figures, as Nomad nests them for nodes and for what it has allocated.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Reserved {
    cpu: Cpu,
    memory: Memory,
    disk: Disk,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Cpu {
    cpu_shares: u64,
}

#[derive(Serialize)]
struct Memory {
    #[serde(rename = "MemoryMB")]
    memory: u64,
}

#[derive(Serialize)]
struct Disk {
    #[serde(rename = "DiskMB")]
    disk: u64,
}

pub fn nanoseconds(time: Option<Timestamp>) -> i64 {
    time.map_or(0, |time| time.as_nanosecond().try_into().unwrap_or_default())
}
