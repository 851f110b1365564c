use super::*;

fn parsed(line: &str) -> Result<Cli, clap::Error> {
    parse(grammar(), ["drover"].into_iter().chain(line.split(' ')))
}

#[test]
fn no_two_flags_clash() {
    grammar().debug_assert();
}

#[test]
fn connection_flags_may_stand_anywhere_and_the_last_wins() {
    for line in [
        "-n shop alloc status web",
        "alloc -n shop status web",
        "alloc status web --namespace=shop",
        "-n blog alloc status -nshop",
        "alloc exec web -n shop ls -n blog",
        "alloc exec -it -n shop web -- ls -n blog",
    ] {
        assert_eq!(parsed(line).map(|cli| cli.connect.namespace).unwrap().as_deref(), Some("shop"), "{line}");
    }
}

#[test]
fn the_controller_keeps_its_own_flags_and_ignores_none_of_the_others() {
    assert!(parsed("controller --kubeconfig file --context name").is_ok());
    for line in ["controller --server x", "--context name controller", "crds -n shop", "-n shop crds"] {
        assert!(parsed(line).is_err(), "{line}");
    }
}

#[test]
fn flags_that_contradict_each_other_or_say_nothing_are_refused() {
    for line in [
        "node eligibility n1",
        "node eligibility n1 --enable --disable",
        "node drain n1 --disable --deadline 5m",
        "node drain n1 --force --deadline 5m",
        "alloc status web -A",
        "alloc status --job",
        "status -n Not/A/Namespace",
        "status --request-timeout soon",
    ] {
        assert!(parsed(line).is_err(), "{line}");
    }
}
