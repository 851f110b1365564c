//! Asks an image's registry what the image runs. A kubelet knows, and has no way to tell a container.

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use drover_api::sidecar::{Services, paths};
use serde::{Deserialize, de::DeserializeOwned};
use ureq::{
    Agent, Body,
    http::{Response, StatusCode},
};

use crate::{
    http::{self, Trust},
    task_directory::ImageCommand,
};

const PATIENCE: Duration = Duration::from_secs(15);
const DOCKER_HUB: &str = "docker.io";
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

#[derive(Debug, PartialEq)]
struct Reference<'a> {
    host: &'a str,
    repository: String,
    /// A tag or a digest.
    version: &'a str,
}

/// An image's manifest has `config`, and an index of several has `manifests`.
#[derive(Deserialize)]
struct Manifest {
    config: Option<Descriptor>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
struct ImageConfig {
    config: Option<ImageCommand>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

/// A pull secret.
#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, Login>,
}

#[derive(Deserialize)]
struct Login {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

pub fn command_of(image: &str, services: &Services) -> Result<ImageCommand> {
    let reference = Reference::parse(image);
    let agent = http::agent(Trust::Authorities(services.authorities.as_deref()), PATIENCE);
    let mut registry =
        Registry { agent, login: login_for(&reference), authorization: None, reference: &reference };
    registry.command().with_context(|| format!("{} did not tell", reference.host))
}

impl<'a> Reference<'a> {
    fn parse(image: &'a str) -> Self {
        let (name, digest) =
            image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.unwrap_or((name, "latest"));
        let hosted =
            name.split_once('/').filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost");
        let (host, path) = hosted.unwrap_or((DOCKER_HUB, name));
        let is_official = host == DOCKER_HUB && !path.contains('/');
        Self {
            host,
            repository: format!("{}{path}", if is_official { "library/" } else { "" }),
            version: digest.unwrap_or(tag),
        }
    }

    fn url(&self, rest: &str) -> String {
        // Container runtimes make the same exception.
        let is_local = matches!(self.host.split(':').next(), Some("localhost" | "127.0.0.1"));
        let host = if self.host == DOCKER_HUB { "registry-1.docker.io" } else { self.host };
        format!("{}://{host}/v2/{}/{rest}", if is_local { "http" } else { "https" }, self.repository)
    }
}

/// The value of an `Authorization` header, from the first of the pod's pull secrets that is for this registry.
fn login_for(reference: &Reference) -> Option<String> {
    let secrets = (0..).map_while(|position| {
        let directory = format!("{}/{position}", paths::PULL_SECRETS);
        fs::exists(&directory)
            .ok()?
            .then(|| fs::read(format!("{directory}/.dockerconfigjson")).unwrap_or_default())
    });
    let configs = secrets.filter_map(|json| serde_json::from_slice::<DockerConfig>(&json).ok());
    let (_, login) = configs.flat_map(|config| config.auths).find(|(server, _)| {
        let host = server.rsplit("://").next().unwrap_or_default().split('/').next().unwrap_or_default();
        host == reference.host || (reference.host == DOCKER_HUB && host.ends_with(".docker.io"))
    })?;
    let encoded =
        login.auth.or_else(|| Some(STANDARD.encode(format!("{}:{}", login.username?, login.password?))))?;
    Some(format!("Basic {encoded}"))
}

struct Registry<'a> {
    agent: Agent,
    reference: &'a Reference<'a>,
    login: Option<String>,
    authorization: Option<String>,
}

impl Registry<'_> {
    fn command(&mut self) -> Result<ImageCommand> {
        let mut manifest: Manifest = self.get(&format!("manifests/{}", self.reference.version))?;
        if manifest.config.is_none() {
            let architecture = match std::env::consts::ARCH {
                "x86_64" => "amd64",
                "aarch64" => "arm64",
                other => other,
            };
            let suits = |platform: &Platform| platform.os == "linux" && platform.architecture == architecture;
            let own = manifest.manifests.iter().find(|entry| entry.platform.as_ref().is_some_and(suits));
            let digest = &own.with_context(|| format!("it has no image for linux/{architecture}"))?.digest;
            manifest = self.get(&format!("manifests/{digest}"))?;
        }
        let digest = manifest.config.context("its manifest names no configuration")?.digest;
        Ok(self.get::<ImageConfig>(&format!("blobs/{digest}"))?.config.unwrap_or_default())
    }

    fn get<T: DeserializeOwned>(&mut self, rest: &str) -> Result<T> {
        let url = self.reference.url(rest);
        let mut response = self.send(&url)?;
        if response.status() == StatusCode::UNAUTHORIZED && self.authorization.is_none() {
            let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
            self.authorization = self.answer(challenge.unwrap_or_default())?;
            response = self.send(&url)?;
        }
        parsed(response)
    }

    fn send(&self, url: &str) -> Result<Response<Body>> {
        let mut request = self.agent.get(url).header("accept", MANIFEST_TYPES);
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        Ok(request.call()?)
    }

    /// A registry asks for the login itself, or for a token that another server gives out.
    fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let parameter = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let realm = parameter("realm").filter(|_| challenge.to_ascii_lowercase().starts_with("bearer"));
        let Some(realm) = realm else { return Ok(self.login.clone()) };
        let mut request =
            self.agent.get(realm).query("scope", format!("repository:{}:pull", self.reference.repository));
        if let Some(service) = parameter("service") {
            request = request.query("service", service);
        }
        if let Some(login) = &self.login {
            request = request.header("authorization", login);
        }
        let Token { token, access_token } = parsed(request.call()?)?;
        Ok(token.or(access_token).map(|token| format!("Bearer {token}")))
    }
}

fn parsed<T: DeserializeOwned>(mut response: Response<Body>) -> Result<T> {
    ensure!(response.status().is_success(), "it answered {}", response.status());
    Ok(serde_json::from_slice(&response.body_mut().read_to_vec()?)?)
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    #[test]
    fn a_name_is_completed_as_a_container_runtime_completes_it() {
        for (image, url) in [
            ("redis", "https://registry-1.docker.io/v2/library/redis/latest"),
            ("grafana/loki:3.1", "https://registry-1.docker.io/v2/grafana/loki/3.1"),
            ("r.example:5000/a/b", "https://r.example:5000/v2/a/b/latest"),
            ("localhost/a:1@sha256:ab", "http://localhost/v2/a/sha256:ab"),
        ] {
            let reference = Reference::parse(image);
            assert_eq!(reference.url(reference.version), url);
        }
    }

    #[test]
    fn the_command_is_found_behind_a_token_and_an_index() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let (status, body) = match head.split([' ', '?']).nth(1).unwrap() {
                    "/token" => (200, r#"{"token": "open"}"#),
                    _ if !head.contains("Bearer open") => (401, ""),
                    "/v2/pantry/manifests/4" => (
                        200,
                        r#"{"manifests": [{"digest": "other", "platform": {"os": "unknown", "architecture": "unknown"}},
                            {"digest": "own", "platform": {"os": "linux", "architecture": "amd64"}},
                            {"digest": "own", "platform": {"os": "linux", "architecture": "arm64"}}]}"#,
                    ),
                    "/v2/pantry/manifests/own" => (200, r#"{"config": {"digest": "config"}}"#),
                    "/v2/pantry/blobs/config" => {
                        (200, r#"{"config": {"Entrypoint": ["pantry"], "Cmd": null}}"#)
                    }
                    _ => (404, ""),
                };
                let challenge =
                    format!("www-authenticate: Bearer realm=\"http://{address}/token\",service=\"test\"");
                write!(
                    stream,
                    "HTTP/1.1 {status} -\r\n{challenge}\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )
                .unwrap();
            }
        });
        let command = |tag| command_of(&format!("{address}/pantry:{tag}"), &Services::default());
        assert_eq!(
            command(4).unwrap(),
            ImageCommand { entrypoint: Some(vec!["pantry".to_owned()]), cmd: None }
        );
        assert_eq!(
            format!("{:#}", command(5).unwrap_err()),
            format!("{address} did not tell: it answered 404 Not Found")
        );
    }
}
