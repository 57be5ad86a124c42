//! Checks an OpenID Connect token that a client sends in place of a password.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::AlgorithmParameters;
use jsonwebtoken::{DecodingKey, Validation, decode, decode_header};
use serde_json::Value as Json;
use threescore_config::Tokens;
use threescore_types::{Result, sql_error};
use threescore_wire::Bearer;

use super::issuer::Issuer;

/// How far the issuer's clock may be from ours.
const LEEWAY_SECONDS: u64 = 5;

pub struct TokenChecker {
    config: Tokens,
    issuer: Issuer,
}

impl TokenChecker {
    pub fn new(config: &Tokens) -> Result<Self> {
        Ok(Self { config: config.clone(), issuer: Issuer::new(config)? })
    }

    /// `user` must be the bearer's own name, or that of one of the bearer's groups.
    pub fn check(&self, user: &str, token: &str) -> Result<Bearer> {
        let bearer = self.claims(token.trim()).and_then(|claims| {
            let name = claims[&self.config.user_claim].as_str().ok_or("names no user")?.to_owned();
            let groups = &claims[&self.config.groups_claim];
            let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
            let groups: Vec<_> =
                groups.iter().filter_map(Json::as_str).map(str::to_owned).collect();
            let is_named = groups.iter().chain([&name]).any(|it| it.eq_ignore_ascii_case(user));
            is_named.then_some(Bearer { name, groups }).ok_or("is someone else's")
        });
        bearer.map_err(|why| {
            sql_error!(InvalidPassword, "token authentication failed for user \"{user}\"")
                .detail(format!("There is no login of this name, and the token {why}."))
        })
    }

    /// The reasons are our own words, so that no part of a token can reach a log.
    fn claims(&self, token: &str) -> Result<Json, &'static str> {
        let header = decode_header(token).or(Err("is not a signed JSON Web Token"))?;
        // A shared secret in a published key set would let anyone sign.
        let key = (self.issuer.key(header.kid.as_deref()))
            .filter(|key| !matches!(key.algorithm, AlgorithmParameters::OctetKey(_)))
            .and_then(|key| DecodingKey::from_jwk(&key).ok())
            .ok_or("is signed with no key that the issuer is known to have")?;
        // The library refuses an algorithm of another family than the key's.
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&[&self.config.audience]);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
        let decoded = decode(token, &key, &validation).map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => "has expired",
            ErrorKind::ImmatureSignature => "is not valid yet",
            ErrorKind::InvalidIssuer => "is from another issuer",
            ErrorKind::InvalidAudience => "is for another audience",
            ErrorKind::MissingRequiredClaim(_) => "lacks exp, iss or aud",
            _ => "has no valid signature",
        });
        Ok(decoded?.claims)
    }
}
