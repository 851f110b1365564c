use proptest::prelude::*;

use super::{
    fixtures::{catalog, changed, deleted, listed, registration},
    *,
};

const WEB: QueryScope = QueryScope { namespace: Some("a"), name: Some("web") };

fn index(catalog: &Catalog, scope: QueryScope) -> u64 {
    catalog.services().freshness(scope).unwrap().index.0
}

fn content(catalog: &Catalog, scope: QueryScope) -> Vec<Entry> {
    let items = catalog.services().items(scope);
    items.iter().flat_map(|item| item.value.values()).map(|instance| instance.entry.clone()).collect()
}

#[test]
fn there_is_no_index_before_the_first_list() {
    let catalog = catalog(&[Update::Progress(Kind::Registration, Some(Version(5)))]);
    assert!(catalog.services().freshness(WEB).is_none());
}

#[test]
fn only_a_change_to_a_service_moves_its_index() {
    let mut catalog = catalog(&[listed(10, [registration("a/w1", "web", 3)])]);
    let now = Moment::default();
    assert!(catalog.observe(&[changed(registration("a/d1", "db", 11))], now));
    assert!(catalog.observe(&[deleted(registration("a/d1", "db", 12))], now));
    assert!(!catalog.observe(&[changed(registration("a/w1", "web", 13))], now));
    assert_eq!(index(&catalog, WEB), 10);

    assert!(catalog.observe(&[deleted(registration("a/w1", "web", 14))], now));
    assert_eq!((index(&catalog, WEB), content(&catalog, WEB)), (14, vec![]));
}

#[test]
fn a_list_from_a_restored_etcd_is_all_that_is_true() {
    let restored = listed(5, [registration("a/old", "web", 4)]);
    let catalog = catalog(&[listed(90, []), changed(registration("a/new", "web", 91)), restored]);
    assert_eq!(
        catalog.services().freshness(WEB).map(|freshness| (freshness.index.0, freshness.position.0)),
        Some((5, 5))
    );
    assert_eq!(content(&catalog, WEB).iter().map(Entry::id).collect::<Vec<_>>(), ["a.old"]);
    assert!(matches!(catalog.changes_from(Version(6)), (changes, true) if changes.is_empty()));
}

#[test]
fn the_journal_is_bounded_and_says_what_it_has_forgotten() {
    let mut catalog = catalog(&[listed(1, [])]);
    let start = catalog.cursor();
    let add = |version: u64| changed(registration(&format!("a/w{version}"), "web", version));
    catalog.observe(&(2..).map(add).take(JOURNAL_LENGTH).collect::<Vec<_>>(), Moment::default());
    assert_eq!(catalog.changes_after(start).map(|changes| changes.len()), Some(JOURNAL_LENGTH));

    catalog.observe(&[add(9999)], Moment::default());
    assert!(catalog.changes_after(start).is_none());
    assert!(!catalog.changes_from(Version(2)).1 && catalog.changes_from(Version(3)).1);
}

/// Each step writes one of six registrations: to one of two services, or with `None` away.
fn history(steps: &[(usize, Option<bool>)]) -> (Vec<Update>, Vec<Vec<RegistrationView>>) {
    let mut stored = BTreeMap::new();
    let (mut events, mut states) = (Vec::new(), vec![Vec::new()]);
    for (version, &(slot, service)) in (2..).zip(steps) {
        let path = format!("{}/r{slot}", ["a", "b"][slot % 2]);
        let written = registration(&path, if service == Some(true) { "web" } else { "db" }, version);
        match service {
            Some(_) => drop(stored.insert(slot, written.clone())),
            None => drop(stored.remove(&slot)),
        }
        events.push(if service.is_some() { changed(written) } else { deleted(written) });
        states.push(stored.values().cloned().collect());
    }
    (events, states)
}

proptest! {
    /// Two replicas list, watch, list again and watch, each at moments of its own.
    #[test]
    fn a_client_that_moves_between_replicas_is_held_only_if_it_has_missed_nothing(
        steps in prop::collection::vec((0..6usize, any::<Option<bool>>()), 24),
        moments in any::<[[u8; 4]; 2]>(),
    ) {
        let (events, states) = history(&steps);
        let [first, second] = moments.map(|moments| {
            let mut moments = moments.map(|moment| usize::from(moment) % states.len());
            moments.sort_unstable();
            let span = |from: usize, to| {
                [listed(from as u64 + 1, states[from].clone())].into_iter().chain(events[from..to].to_vec())
            };
            catalog(&span(moments[0], moments[1]).chain(span(moments[2], moments[3])).collect::<Vec<_>>())
        });
        for namespace in [None, Some("a"), Some("b")] {
            for name in [None, Some("web"), Some("db")] {
                let scope = QueryScope { namespace, name };
                let (known, here) = (index(&first, scope), second.services().freshness(scope).unwrap());
                if here.index.0 <= known && known <= here.position.0 {
                    prop_assert_eq!(content(&first, scope), content(&second, scope));
                }
            }
        }
    }
}
