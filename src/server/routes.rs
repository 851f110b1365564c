//! Which handler answers which request.

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{Uri, header::ALLOW},
    middleware::map_response,
    response::Response,
    routing::{MethodRouter, any, get},
};

use tower::ServiceExt;

use super::{
    endpoints::{self, Api},
    nomad,
    reply::ApiError,
    stream, ui,
};

pub fn router(api: Arc<Api>) -> Router {
    let counted = |endpoint: &'static str, route: MethodRouter<Arc<Api>>| {
        let requests = api.metrics.requests.clone();
        route.layer(map_response(move |response: Response| {
            requests.with_label_values(&[endpoint, response.status().as_str()]).inc();
            std::future::ready(response)
        }))
    };
    // Left to itself, axum would answer HEAD as it does GET.
    let wrong_method = async || ApiError::Method;
    let not_get = async || ([(ALLOW, "GET")], ApiError::Method);
    let only_get =
        |endpoint, route: MethodRouter<Arc<Api>>| counted(endpoint, route.head(not_get).fallback(not_get));
    let not_found = async |uri: Uri| ApiError::NoRoute(uri.path().to_owned());
    let mut router = Router::new()
        .route("/v1/services", only_get("services", get(endpoints::services)))
        .route("/v1/service/{name}", only_get("service", get(endpoints::service)))
        .route("/v1/event/stream", only_get("events", get(stream::open)));
    for (endpoint, path, route) in nomad::routes() {
        router = router.route(path, counted(endpoint, route.head(wrong_method).fallback(wrong_method)));
    }
    let routed =
        router.merge(ui::router(api.clone())).fallback(counted("other", any(not_found))).with_state(api);
    Router::new().fallback_service(routed.map_request(escape_run_id))
}

/// A run's ID has a slash in it, which not every client escapes.
fn escape_run_id(mut request: Request) -> Request {
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    if let Some(jobs) = ["/v1/job/", "/ui/jobs/"].into_iter().find(|jobs| path.starts_with(jobs))
        && let Some((parent, run)) = path[jobs.len()..].split_once('/')
        && (run.starts_with("periodic-") || run.starts_with("dispatch-"))
        && let Ok(uri) = format!("{jobs}{parent}%2F{run}?{query}").parse()
    {
        *request.uri_mut() = uri;
    }
    request
}

#[cfg(test)]
mod tests {
    use axum::{
        body::{Body, to_bytes},
        http::Request,
    };
    use drover_ops::{
        Session,
        cluster::connection::Connection,
        job::{PlanOptions, RunOptions},
    };
    use drover_testkit::secs;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;
    use prometheus::Registry;
    use tokio::sync::watch;

    use super::*;
    use crate::{
        catalog::fixtures::{catalog, listed, registration},
        clock::Clock,
        server::{
            Lifetimes, Metrics,
            access::Authorizer,
            call::{Credentials, Operations},
            mirror::Mirror,
            reply::ReplyBudget,
        },
    };

    /// The namespace `default` needs no token, and no request here has one, so no review is ever sent.
    fn api() -> Arc<Api> {
        let spelt = drover_template::spelling::exact("my web");
        let catalog = catalog(&[listed(9, [registration("default/w1", &spelt, 3)])]);
        let metrics = Metrics::new(&Registry::new()).unwrap();
        let clock = Clock::start();
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let reviews = Arc::new(Connection::new(config.clone()).unwrap());
        let (session, mirror) =
            (Session::new(config, secs(1), |_| {}).unwrap(), Mirror::new(reviews.clone(), None, clock));
        let plan = PlanOptions {
            run: RunOptions::default(),
            dynamic_ports: "20000-29999".parse().unwrap(),
            shared_paths: Vec::new(),
            preemption: false,
        };
        let lifetimes = Lifetimes { ttl: secs(1), grace: secs(1) };
        let authorizer =
            Authorizer::new(vec!["default".to_owned()], lifetimes, reviews, clock, metrics.clone());
        Arc::new(Api {
            catalog: watch::channel(catalog).1,
            authorizer,
            operations: Operations::new(session, Credentials::Callers, mirror, plan),
            clock,
            reply_budget: ReplyBudget::default(),
            metrics,
        })
    }

    async fn call(api: &Arc<Api>, method: &str, uri: &str) -> Response {
        let request = Request::builder().method(method).uri(uri).body(Body::empty()).unwrap();
        TowerToHyperService::new(router(api.clone())).call(request).await.unwrap()
    }

    #[tokio::test]
    async fn each_answer_is_counted_under_its_endpoint_and_code() {
        for (method, uri, endpoint, code) in [
            ("GET", "/v1/services", "services", "200"),
            ("GET", "/v1/services?namespace=other", "services", "403"),
            ("GET", "/v1/services?namespace=other&choose=1|a", "services", "400"),
            ("HEAD", "/v1/services", "services", "405"),
            ("DELETE", "/v1/service/web?index=x", "service", "405"),
            ("GET", "/v1/service/web?index=x", "service", "400"),
            ("GET", "/v1/jobs", "jobs", "503"),
            ("GET", "/v1/job/web?namespace=*", "job", "400"),
            ("GET", "/v1/event/stream", "events", "200"),
            ("GET", "/v1/event/stream?filter=a", "events", "400"),
            ("GET", "/v1/service/", "other", "404"),
            ("GET", "/v1/services/", "other", "404"),
            ("PUT", "/v1/job/web/plan", "job", "403"),
            ("GET", "/v1/acl/tokens", "other", "404"),
        ] {
            let api = api();
            let response = call(&api, method, uri).await;
            assert_eq!(response.status().as_str(), code, "{method} {uri}");
            let allowed = response.headers().get(ALLOW).map(|value| value.to_str().unwrap());
            assert_eq!(allowed, (code == "405").then_some("GET"), "{method} {uri}");
            assert_eq!(api.metrics.requests.with_label_values(&[endpoint, code]).get(), 1, "{method} {uri}");
        }
    }

    #[tokio::test]
    async fn a_name_in_a_path_is_decoded() {
        let response = call(&api(), "GET", "/v1/service/my%20web").await;
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&body).unwrap()[0]["ID"], "default.w1");
    }
}
