//! Finds a user in `/etc/passwd`, as a container runtime does. A static program has no other way to ask.

use std::fs;

use anyhow::{Context, Result};

#[derive(Debug, PartialEq)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: String,
}

impl Account {
    /// `wanted` is a user, and after a colon a group, each by name or number.
    pub fn find(wanted: &str) -> Result<Self> {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        Self::among(wanted, &read("/etc/passwd"), &read("/etc/group"))
    }

    fn among(wanted: &str, users: &str, groups: &str) -> Result<Self> {
        let (user, group) =
            wanted.split_once(':').map_or((wanted, None), |(user, group)| (user, Some(group)));
        let mut account = match records(users).find(|fields| fields[0] == user || fields[2] == user) {
            Some(fields) => Self {
                uid: id(fields[2])?,
                gid: id(fields[3])?,
                groups: records(groups)
                    .filter(|group| group[3].split(',').any(|member| member == fields[0]))
                    .filter_map(|group| id(group[2]).ok())
                    .collect(),
                home: fields.get(5).unwrap_or(&"/").to_string(),
            },
            None => {
                let uid = id(user).ok().with_context(|| format!("/etc/passwd has no user {user}"))?;
                Self { uid, gid: 0, groups: Vec::new(), home: "/".to_owned() }
            }
        };
        if let Some(group) = group {
            let number = records(groups).find(|fields| fields[0] == group).map_or(group, |fields| fields[2]);
            account.gid = id(number).ok().with_context(|| format!("/etc/group has no group {group}"))?;
            account.groups.clear();
        }
        Ok(account)
    }
}

/// The lines that have at least four fields.
fn records(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split(':').collect::<Vec<_>>()).filter(|fields| fields.len() >= 4)
}

/// The highest number means "unchanged" to the kernel, which would leave the task as root.
fn id(text: &str) -> Result<u32> {
    text.parse()
        .ok()
        .filter(|&id| id != u32::MAX)
        .with_context(|| format!("{text:?} is no number of a user or a group"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_has_its_groups_unless_one_is_named() {
        let users = "# accounts\nroot:x:0:0::/root:/bin/sh\nsmith:x:1200:1201::/home/smith:/bin/sh\n";
        let find = |wanted| Account::among(wanted, users, "forge:x:50:apprentice,smith\nmill:x:51:\n");
        let smith = |gid, groups| Account { uid: 1200, gid, groups, home: "/home/smith".to_owned() };
        assert_eq!(find("smith").unwrap(), smith(1201, vec![50]));
        assert_eq!(find("1200:mill").unwrap(), smith(51, vec![]));
        assert_eq!(find("7:8").map(|account| (account.uid, account.gid)).unwrap(), (7, 8));
        assert_eq!(find("cooper").unwrap_err().to_string(), "/etc/passwd has no user cooper");
        assert!(find("4294967295").is_err());
    }
}
