//! Every kind of anchor that an owner can give to an enclave, in a form that can be sent as JSON.

use std::sync::Arc;

use sealstone_platform::{Anchor, Clock, Connector, Result};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

#[cfg(feature = "aws")]
use crate::aws::Aws;
use crate::error::invalid;
use crate::etcd::Etcd;
use crate::http::Variables;
use crate::vault::Vault;

/// An anchor with all that it takes to reach it, as an owner gives it to an enclave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "the fields are the arguments of the clients")]
#[non_exhaustive]
pub enum AnchorSettings {
    Etcd {
        endpoints: Vec<String>,
        key: String,
        variables: Variables,
    },
    Vault {
        mount: String,
        path: String,
        variables: Variables,
    },
    #[cfg(feature = "aws")]
    #[serde(rename = "dynamodb")]
    DynamoDb {
        table: String,
        key: String,
        variables: Variables,
    },
    #[cfg(feature = "aws")]
    S3 {
        bucket: String,
        key: String,
        variables: Variables,
    },
}

impl AnchorSettings {
    /// Has the anchor and the clock [connect through](Variables::connector) `connector`. An SGX enclave needs its
    /// link here, since its own sockets never time out.
    #[must_use]
    pub fn connector(mut self, connector: impl Connector) -> Self {
        let variables = match &mut self {
            Self::Etcd { variables, .. } | Self::Vault { variables, .. } => variables,
            #[cfg(feature = "aws")]
            Self::DynamoDb { variables, .. } | Self::S3 { variables, .. } => variables,
        };
        *variables = std::mem::take(variables).connector(connector);
        self
    }

    /// The anchor. It connects when it is first needed.
    ///
    /// # Errors
    /// `InvalidInput` for a malformed setting, or a table of DynamoDB that is not named by its ARN.
    pub fn anchor(&self) -> Result<Arc<dyn Anchor>> {
        Ok(match self {
            Self::Etcd { endpoints, key, variables } => {
                Arc::new(Etcd::from_variables(endpoints, variables)?.anchor(key)?)
            }
            Self::Vault { mount, path, variables } => {
                Arc::new(Vault::from_variables(variables)?.anchor(mount, path)?)
            }
            #[cfg(feature = "aws")]
            Self::DynamoDb { table, key, variables } => {
                // An enclave tells anchors apart by their locations, and a name lacks the account.
                if !table.starts_with("arn:") {
                    return Err(invalid(
                        "an enclave cannot tell tables of one name in two accounts apart; give the table's ARN",
                    ));
                }
                Arc::new(Aws::from_variables(variables)?.dynamodb_anchor(table, key)?)
            }
            #[cfg(feature = "aws")]
            Self::S3 { bucket, key, variables } => {
                Arc::new(Aws::from_variables(variables)?.s3_anchor(bucket, key)?)
            }
        })
    }

    /// The clock of the anchor's service, which the host cannot forge.
    ///
    /// # Errors
    /// `InvalidInput` for etcd, which has none.
    pub fn clock(&self) -> Result<Arc<dyn Clock>> {
        Ok(match self {
            Self::Etcd { .. } => {
                return Err(invalid("etcd cannot be a trusted clock; use Vault, DynamoDB or S3"));
            }
            Self::Vault { variables, .. } => Arc::new(Vault::from_variables(variables)?.clock()),
            #[cfg(feature = "aws")]
            Self::DynamoDb { table, key, variables } => {
                Arc::new(Aws::from_variables(variables)?.dynamodb_anchor(table, key)?)
            }
            #[cfg(feature = "aws")]
            Self::S3 { bucket, key, variables } => {
                Arc::new(Aws::from_variables(variables)?.s3_anchor(bucket, key)?)
            }
        })
    }

    /// Encodes the settings, including their credentials.
    pub fn to_json(&self) -> Zeroizing<Vec<u8>> {
        serde_json::to_vec(self).expect("its maps have strings for keys").into()
    }

    /// Undoes [`AnchorSettings::to_json`].
    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json)
            .map_err(|_| invalid("the anchor's settings are malformed; make them with `to_json`"))
    }
}
