//! The web page. Each view is a handler that returns a [`Page`], made from the fleet and the operations with its
//! visitor's own rights. [`live`] keeps any of them current by running its handler again.

mod allocation;
mod allocations;
mod drain;
mod failovers;
mod form;
mod job;
mod jobs;
mod links;
mod listing;
mod live;
mod logs;
mod node;
mod nodes;
mod overview;
mod page;
mod parts;
mod polled;
mod services;
pub mod sign_in;
mod states;
mod variables;
mod visit;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue, Method,
        header::{ACCEPT, CONTENT_TYPE, HOST, ORIGIN},
    },
    middleware::{Next, from_fn_with_state},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{any, get, post},
};

use self::{
    page::{Page, Problem},
    visit::Visit,
};
use super::{endpoints::Api, reply::ApiError};

/// Nothing runs, loads or is sent but what this server gives, and no script can make markup of a text.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types view";

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

const EDITOR: &str = "/ui/jobs/run";

const ASSETS: [(&str, &str, &str); 3] = [
    ("/ui/assets/page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("/ui/assets/page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("/ui/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Addresses that Nomad's page has, or that people try, and where they lead here.
const REDIRECTS: [(&str, &str); 5] = [
    ("/", "/ui/"),
    ("/ui", "/ui/"),
    ("/ui/servers", "/ui/"),
    ("/ui/nodes", "/ui/clients"),
    ("/ui/topology", "/ui/clients"),
];

pub fn router(api: Arc<Api>) -> Router<Arc<Api>> {
    // Only a visitor who has signed in may keep a stream open.
    let not_found = async |_: Visit| Problem::from(ApiError::NotFound("there is no page at this address"));
    let mut router = Router::new()
        .route("/ui/", get(overview::show))
        .route("/ui/jobs", get(jobs::list))
        .route(EDITOR, get(job::editor::open).post(job::editor::submit))
        .route("/ui/jobs/{job}", get(job::show))
        .route("/ui/jobs/{job}/{tab}", get(job::show_tab))
        .route("/ui/jobs/{job}/actions/{action}", get(job::actions::ask).post(job::actions::carry_out))
        .route("/ui/allocations", get(allocations::list))
        .route("/ui/allocations/{id}", get(allocation::show))
        .route("/ui/allocations/{id}/{*task}", get(allocation::show_task))
        .route(&format!("{}{{id}}", logs::PATH), get(logs::follow))
        .route("/ui/clients", get(nodes::map))
        .route("/ui/clients/{node}", get(node::show))
        .route("/ui/clients/{node}/drain", get(drain::ask).post(drain::start))
        .route("/ui/clients/{node}/end-drain", post(drain::end).get(node::show))
        .route("/ui/failovers", get(failovers::list))
        .route("/ui/services", get(services::list))
        .route("/ui/services/{service}", get(services::show))
        .route("/ui/variables", get(variables::list))
        .route("/ui/variables/var/{*path}", get(variables::show).post(variables::reveal))
        .route(sign_in::PATH, post(sign_in::begin).get(async || Redirect::to("/ui/")))
        .route("/ui/sign-out", post(sign_in::end))
        .route("/ui/{*other}", any(not_found));
    for (path, type_, text) in ASSETS {
        router = router.route(path, get(async move || ([(CONTENT_TYPE, type_)], text)));
    }
    for (from, to) in REDIRECTS {
        router = router.route(from, get(async move || Redirect::to(to)));
    }
    router.route_layer(from_fn_with_state(api, serve))
}

pub fn is_page(path: &str) -> bool {
    path.starts_with("/ui/")
}

/// Whether a visitor needs it in order to sign in. It tells nothing of the cluster.
pub fn is_public(path: &str) -> bool {
    let mut fixed = ASSETS.iter().map(|asset| asset.0).chain(REDIRECTS.iter().map(|redirect| redirect.0));
    path == sign_in::PATH || fixed.any(|own| own == path)
}

pub fn ask_for_proxys_token(request: &Request) -> Response {
    let page = sign_in::page(request.headers(), request.uri(), sign_in::Wanted::ProxysToken);
    let (status, document) = page.document(false, false);
    protected((status, Html(document)).into_response())
}

async fn serve(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let (is_read, has_cookie) =
        (request.method() == Method::GET, sign_in::token(request.headers()).is_some());
    let wants_events = request.headers().get(ACCEPT).is_some_and(|accept| accept == "text/event-stream");
    let is_plan = !is_read && request.uri().path() == EDITOR;
    let mut response = if !is_read && !is_from_this_site(request.headers()) {
        Problem::from(ApiError::Forbidden("only this site's own pages may send a form here".to_owned()))
            .into_response()
    } else if is_read && wants_events && !request.uri().path().starts_with(logs::PATH) {
        live::follow(api.clone(), request, next)
    } else {
        next.run(request).await
    };
    if let Some(page) = response.extensions_mut().remove::<Page>() {
        let (status, document) = page.document(is_read, has_cookie);
        response =
            api.reply_budget.hold(document.into_bytes()).map(|held| (status, Html(held))).into_response();
    }
    api.metrics.requests.with_label_values(&["ui", response.status().as_str()]).inc();
    let mut response = protected(response);
    if is_plan {
        // Back must bring the text again.
        response.headers_mut().insert("cache-control", HeaderValue::from_static("private, no-cache"));
    }
    response
}

fn protected(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A browser says where a form comes from, and no page can make it say otherwise.
fn is_from_this_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(site) = text("sec-fetch-site") {
        return site == "same-origin";
    }
    let origin = text(ORIGIN.as_str()).and_then(|origin| origin.split_once("://"));
    origin.is_some_and(|(_, host)| Some(host) == text(HOST.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_is_taken_only_if_its_browser_says_that_it_is_from_here() {
        for (headers, is_taken) in [
            ("host=behind.ingress origin=https://drover.example sec-fetch-site=same-origin", true),
            ("host=localhost:4646 origin=http://localhost:4646", true),
            ("host=localhost:4646 origin=http://localhost:4646 sec-fetch-site=same-site", false),
            ("host=localhost:4646 origin=http://localhost:3000", false),
            ("host=localhost:4646 origin=null", false),
            ("host=localhost:4646", false),
        ] {
            let pairs = headers.split(' ').filter_map(|pair| pair.split_once('='));
            let map = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(is_from_this_site(&map), is_taken, "{headers}");
        }
    }
}
