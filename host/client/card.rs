//! Fetches another agent's card, and reads from it how that agent is spoken to.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::http::{Http, add_headers};
use super::{Cause, Result};
use crate::a2a::EXTENSION;
use crate::a2a::outbound::Protocol;
use crate::a2a::text::excerpt;
use crate::identity::signed::{self, Signer};
use crate::policy::PeerKey;
use crate::trust::Scrubber;

const WELL_KNOWN: [&str; 2] = [".well-known/agent-card.json", ".well-known/agent.json"];

#[derive(Clone, Debug)]
pub struct Card {
    /// Where it was asked for.
    pub url: Url,
    /// Of a card whose signature holds, only what is signed.
    pub json: Value,
    /// `Err` if it names a key that did not sign it.
    pub signer: std::result::Result<Option<Signer>, &'static str>,
}

/// Where and how an agent takes calls.
#[derive(Clone, Debug)]
pub struct Interface {
    pub protocol: Protocol,
    pub url: Url,
    pub tenant: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "CardSkill")]
pub struct SkillEntry {
    pub id: String,
    pub description: String,
    pub tags: Vec<String>,
}

impl Http {
    /// `url` is the card's own, or one that has it under `.well-known`.
    pub async fn discover(&self, url: &Url, bearer: Option<&str>) -> Result<Card> {
        let is_card = url.path().ends_with(".json") || url.query().is_some();
        let below = WELL_KNOWN.map(|file| extended(url, file.split('/')));
        let places = if is_card { vec![url.clone()] } else { [&below[..], std::slice::from_ref(url)].concat() };
        let card = self.first_card(&places, bearer).await?;
        // A Writ host's Ethos card leads to its A2A card, which the same key must have signed.
        let (Ok(Some(signer)), Some(linked)) = (&card.signer, card.json["writ"]["card"].as_str()) else {
            return Ok(card);
        };
        let linked = Card { url: card.url.clone(), ..self.first_card(&[card.endpoint(linked)?], bearer).await? };
        if linked.key()? != Some(signer.key) {
            return Err(Cause::CardInvalid.because("its Ethos card and its A2A card are not signed by one key"));
        }
        Ok(linked)
    }

    /// Goes on to the next place only after a 404.
    pub(super) async fn first_card(&self, places: &[Url], bearer: Option<&str>) -> Result<Card> {
        for url in places {
            match self.fetch(url, bearer).await {
                Err(error) if matches!(error.status, Some(404 | 405)) => {}
                fetched => return Card::read(url.clone(), &fetched?, &self.scrubber),
            }
        }
        let missing =
            Cause::Refused.because("there is no agent card at that URL; check it, and that the agent is enabled");
        Err(super::Error { status: Some(404), ..missing })
    }

    async fn fetch(&self, url: &Url, bearer: Option<&str>) -> Result<String> {
        let mut tries = self.tries();
        loop {
            let mut request = self.step(url.clone(), None);
            // Some servers choose the card by the version.
            let authorization = bearer.map(|token| ("authorization", format!("Bearer {token}")));
            add_headers(&mut request, authorization.into_iter().chain([("a2a-version", "1.0".to_owned())]))?;
            match async { self.send(request, self.limits.outbound_card).await?.only().await }.await {
                Err(error) if tries.again_after(&error).await => {}
                fetched => return fetched,
            }
        }
    }
}

impl Card {
    pub(super) fn read(url: Url, text: &str, scrubber: &Scrubber) -> Result<Self> {
        let json = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok().filter(Value::is_object);
        let json =
            json.ok_or_else(|| Cause::CardInvalid.because("what the URL serves is not a JSON object; check the URL"))?;
        let (signer, json) = match signed::verify(&json) {
            Ok(Some((signer, signed))) => (Ok(Some(signer)), signed),
            unsigned => (unsigned.map(|_| None), json),
        };
        Ok(Self { url, json: scrubbed(json, scrubber), signer })
    }

    /// The key that signed it, if it names one.
    pub fn key(&self) -> Result<Option<PeerKey>> {
        match &self.signer {
            Ok(signer) => Ok(signer.as_ref().map(|signer| signer.key)),
            Err(cause) => Err(Cause::CardInvalid.because(format!("the card is refused: {cause}"))),
        }
    }

    /// Every interface that this host can speak, best first.
    pub fn protocols(&self) -> Vec<(Protocol, &str, Option<&str>)> {
        let json = &self.json;
        if signed::is_ethos(json) {
            return Vec::from_iter(json["endpoints"]["jsonRpc"].as_str().map(|url| (Protocol::Ethos, url, None)));
        }
        let mut found = Vec::new();
        for wanted in [Protocol::V1, Protocol::V1Rest, Protocol::V03] {
            let listed = items(&json["supportedInterfaces"]).filter(|each| {
                protocol(text(&each["protocolBinding"]), text(&each["protocolVersion"])) == Some(wanted)
            });
            let tenant = |each: &'_ Value| each["tenant"].as_str().is_some_and(|tenant| !tenant.is_empty());
            found.extend(listed.map(|each| (wanted, text(&each["url"]), tenant(each).then(|| text(&each["tenant"])))));
        }
        let version = json["protocolVersion"].as_str();
        if found.is_empty() && version.is_none() && json.get("authentication").is_some() {
            found.extend(json["url"].as_str().map(|url| (Protocol::Eyas, url, None)));
        } else if version.is_some() || found.is_empty() {
            let main = (json["preferredTransport"].as_str().unwrap_or("JSONRPC"), &json["url"]);
            let others = items(&json["additionalInterfaces"]).map(|each| (text(&each["transport"]), &each["url"]));
            let old = |(binding, url): (&str, &'_ Value)| {
                protocol(binding, version.unwrap_or("0.3")).filter(|_| url.is_string())
            };
            found.extend([main].into_iter().chain(others).filter_map(|each| Some((old(each)?, text(each.1), None))));
        }
        found
    }

    /// The best interface, or the best one of that protocol.
    pub fn interface(&self, only: Option<Protocol>) -> Result<Interface> {
        let found = self.protocols().into_iter().find(|(protocol, ..)| only.is_none_or(|only| only == *protocol));
        let (protocol, url, tenant) = found.ok_or_else(|| {
            let wanted = only.map_or("JSON-RPC or HTTP+JSON", Protocol::title);
            Cause::CardInvalid.because(format!("the card offers no {wanted} interface"))
        })?;
        let url = self.endpoint(url)?;
        let url = if protocol == Protocol::Eyas { extended(&url, ["api", "v1", "a2a"]) } else { url };
        Ok(Interface { protocol, url, tenant: tenant.map(str::to_owned) })
    }

    /// A URL from the card. On another origin it could lead a credential anywhere, so it must be on the card's own.
    pub(super) fn endpoint(&self, text: &str) -> Result<Url> {
        let url = Url::parse(text).map_err(|_| Cause::CardInvalid.because("an address on the card is no URL"))?;
        if url.origin() == self.url.origin() {
            return Ok(url);
        }
        let [theirs, ours] = [&url, &self.url].map(|url| excerpt(&url.origin().ascii_serialization(), 200));
        Err(Cause::UrlNotAllowed.because(format!(
            "the card came from {ours} but sends calls to {theirs}; use the second in the URL, or have its operator \
             correct its public URL"
        )))
    }

    pub fn text(&self, key: &str) -> &str {
        text(&self.json[key])
    }

    pub fn skills(&self) -> Vec<SkillEntry> {
        let entry = |skill: &Value| SkillEntry {
            id: skill["id"].as_str().unwrap_or(text(&skill["name"])).to_owned(),
            description: text(&skill["description"]).to_owned(),
            tags: items(&skill["tags"]).map(|tag| text(tag).to_owned()).collect(),
        };
        items(&self.json["skills"]).map(entry).collect()
    }

    pub fn can(&self, capability: &str) -> bool {
        self.json["capabilities"][capability] == true
            || capability == "extendedAgentCard" && self.json["supportsAuthenticatedExtendedCard"] == true
    }

    pub(super) fn extensions(&self) -> impl Iterator<Item = &Value> {
        items(&self.json["capabilities"]["extensions"])
    }

    /// Only then is an `Idempotency-Key` known to be honoured.
    pub fn is_writ(&self) -> bool {
        self.extensions().any(|extension| extension["uri"] == EXTENSION)
    }
}

/// `url` with these segments behind its path, each escaped.
pub(super) fn extended(url: &Url, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A card that was fetched with a secret may repeat it.
fn scrubbed(value: Value, scrubber: &Scrubber) -> Value {
    match value {
        Value::String(text) => scrubber.text(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| scrubbed(item, scrubber)).collect(),
        Value::Object(object) => object.into_iter().map(|(key, value)| (key, scrubbed(value, scrubber))).collect(),
        scalar => scalar,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn protocol(binding: &str, version: &str) -> Option<Protocol> {
    match (binding.to_ascii_uppercase().as_str(), version.split('.').take(2).collect::<Vec<_>>().as_slice()) {
        ("JSONRPC", ["1", ..]) => Some(Protocol::V1),
        ("HTTP+JSON", ["1", ..]) => Some(Protocol::V1Rest),
        ("JSONRPC", ["0", "2" | "3"]) => Some(Protocol::V03),
        _ => None,
    }
}
