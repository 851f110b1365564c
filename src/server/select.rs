//! Narrows a list down: `choose`, and pages.

use std::sync::Arc;

use drover_template::rendezvous;

use super::params::{Choose, Paging};
use crate::catalog::VersionedEntry;

pub fn choose(instances: Vec<Arc<VersionedEntry>>, choose: &Choose) -> Vec<Arc<VersionedEntry>> {
    rendezvous::choose(instances, choose.count, &choose.key, |instance| instance.entry.id())
}

/// One page in the order of the IDs, and the first ID of the next. A token is a place in that order, so
/// it works on any replica, and after its own item has gone.
pub fn page<T>(items: Vec<T>, paging: &Paging, id: impl Fn(&T) -> String) -> (Vec<T>, Option<String>) {
    let is_reached = |id: &String| {
        paging
            .next_token
            .as_ref()
            .is_none_or(|start| if paging.is_reversed { id <= start } else { id >= start })
    };
    let mut items: Vec<_> =
        items.into_iter().map(|item| (id(&item), item)).filter(|(id, _)| is_reached(id)).collect();
    items.sort_by(|(a, _), (b, _)| if paging.is_reversed { b.cmp(a) } else { a.cmp(b) });
    let mut items = items.into_iter();
    let length = if paging.per_page == 0 { usize::MAX } else { paging.per_page };
    let page = items.by_ref().take(length).map(|(_, item)| item).collect();
    (page, items.next().map(|(id, _)| id))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use drover_template::{Answer, Facts, Query, Template};

    use super::*;
    use crate::catalog::fixtures::{entry, instance};

    fn chosen(among: std::ops::Range<u8>, count: usize, key: &str) -> BTreeSet<String> {
        let instances = among.map(|n| instance(entry(&format!("a/w{n}"), "web"))).collect();
        choose(instances, &Choose { count, key: key.to_owned() })
            .iter()
            .map(|instance| instance.id.clone())
            .collect()
    }

    #[test]
    fn as_many_are_chosen_as_asked_for_or_as_there_are() {
        assert_eq!([0, 2, usize::MAX].map(|count| chosen(0..5, count, "k").len()), [0, 2, 5]);
    }

    #[test]
    fn keys_spread_over_the_instances_and_a_loss_moves_only_those_who_had_chosen_it() {
        let mut used = BTreeSet::new();
        for key in (0..50).map(|n| n.to_string()) {
            let (before, after) = (chosen(0..8, 2, &key), chosen(1..8, 2, &key));
            assert!(before.difference(&after).all(|lost| lost == "a.w0"), "{before:?} became {after:?}");
            used.extend(before);
        }
        assert_eq!(used.len(), 8);
    }

    #[test]
    fn a_template_picks_the_same_instances() {
        let entries =
            Answer::Entries((0..8).map(|n| entry(&format!("a/w{n}"), "web").into_instance()).collect());
        let facts = Facts::from([(Query::Service("web".to_owned()), Arc::new(entries))]);
        for key in ["a", "b", "c"] {
            let text = format!(r#"<range nomadService 3 "{key}" "web"><.ID> <end>"#);
            let content = Template::parse(&text, "<", ">").unwrap().render(&facts).result.unwrap();
            assert_eq!(chosen(0..8, 3, key), content.split_whitespace().map(str::to_owned).collect());
        }
    }

    #[test]
    fn a_page_starts_at_its_token_even_if_that_item_has_gone() {
        let page = |per_page, token: Option<&str>, is_reversed| {
            let paging = Paging { per_page, next_token: token.map(str::to_owned), is_reversed };
            let (items, next) = page(vec!["e", "a", "d", "b"], &paging, |item| (*item).to_owned());
            (items.concat(), next.unwrap_or_default())
        };
        assert_eq!(page(0, None, false), ("abde".into(), "".into()));
        assert_eq!(page(2, None, false), ("ab".into(), "d".into()));
        assert_eq!(page(2, Some("c"), false), ("de".into(), "".into()));
        assert_eq!(page(2, Some("d"), true), ("db".into(), "a".into()));
    }
}
