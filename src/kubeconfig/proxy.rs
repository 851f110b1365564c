//! Chooses the proxy for an API server by kubectl's rules. kube's own differ: they refuse a `NO_PROXY` with
//! a stray comma, leave out subdomains, and send even loopback addresses to the proxy.

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.0/8", "::1"];

/// It names where the address came from, and not the address, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the proxy in {origin}: {problem}")]
pub struct Error {
    origin: &'static str,
    problem: &'static str,
}

/// The kubeconfig's `proxy-url` always holds. `variable` reads the environment.
pub fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, Error> {
    if let Some(url) = proxy_url.filter(|url| !url.is_empty()) {
        return parse(url, "the kubeconfig's proxy-url").map(Some);
    }
    let in_either_case = |name: &str| {
        let values = [variable(name), variable(&name.to_lowercase())];
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let exemptions = in_either_case("NO_PROXY").unwrap_or_default();
    match in_either_case(name) {
        Some(url) if !is_exempt(server, server.port_u16().unwrap_or(usual_port), &exemptions) => {
            parse(&url, name).map(Some)
        }
        _ => Ok(None),
    }
}

fn is_exempt(server: &Uri, port: u16, exemptions: &str) -> bool {
    // The matcher knows of no ports and no asterisks.
    let port = format!(":{port}");
    let mut hosts = Vec::from(LOOPBACK);
    for entry in exemptions.split([',', ' ']) {
        if entry == "*" {
            return true;
        }
        hosts.push(entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['*', '[', ']']));
    }
    Matcher::builder().all("http://any").no(hosts.join(",")).build().intercept(server).is_none()
}

fn parse(text: &str, origin: &'static str) -> Result<Uri, Error> {
    let refuse = |problem| Err(Error { origin, problem });
    let scheme = if text.contains("://") { "" } else { "http://" };
    let Ok(url) = format!("{scheme}{text}").parse::<Uri>() else { return refuse("it is not a URL") };
    match url.scheme_str() {
        Some("socks5" | "socks5h") if text.contains('@') => {
            refuse("a user and password can be given only to an http or https proxy")
        }
        Some("http" | "https" | "socks5" | "socks5h") => Ok(url),
        _ => refuse("its scheme must be http, https or socks5"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, proxy_url: Option<&str>, exemptions: &str) -> Result<Option<String>, Error> {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy.test:3128".to_owned()),
            "NO_PROXY" => Some(exemptions.to_owned()),
            _ => None,
        };
        Ok(choose(&server.parse().unwrap(), proxy_url, variable)?.map(|url| url.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_people_write_it() {
        for (server, exemptions, is_direct) in [
            ("https://api.corp.test", "", false),
            ("https://api.corp.test", ",other, corp.test,", true),
            ("https://api.corp.test", "*.corp.test", true),
            ("https://api.corp.test", "orp.test", false),
            ("https://api.corp.test", "api.corp.test:443", true),
            ("https://api.corp.test:6443", "api.corp.test:443", false),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "a,*", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://127.0.0.1:6443", "", true),
            ("http://api.corp.test", "", true),
        ] {
            let expected = (!is_direct).then(|| "http://proxy.test:3128/".to_owned());
            assert_eq!(chosen(server, None, exemptions).unwrap(), expected, "{server} with {exemptions}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_outranks_the_environment_and_its_password_is_never_shown() {
        let with = |url| chosen("https://localhost", Some(url), "*");
        assert_eq!(with("socks5://b.test:1080").unwrap().unwrap(), "socks5://b.test:1080/");
        for url in ["ftp://ann:hunter2@b.test", "socks5://ann:hunter2@b.test", "http://ann:hunter2 @b.test"] {
            let refusal = with(url).unwrap_err().to_string();
            assert!(refusal.contains("proxy-url") && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
