//! The syntax of the URLs that name keys, anchors, data keys and secrets.

pub(super) enum Url<'a> {
    File(&'a str),
    Etcd {
        endpoints: &'a str,
        key: &'a str,
    },
    Vault {
        mount: &'a str,
        path: &'a str,
    },
    /// A key's id, alias or ARN.
    Kms(&'a str),
    DynamoDb {
        table: &'a str,
        key: &'a str,
    },
    S3 {
        bucket: &'a str,
        key: &'a str,
    },
    Dstack(&'a str),
    /// `REPO/TYPE/TAG` in the data hub of Confidential Containers.
    Kbs(&'a str),
    /// A key's PCRs, or an anchor's NV index.
    Tpm(&'a str),
}

impl<'a> Url<'a> {
    pub fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once(':')?;
        let scheme = scheme.to_ascii_lowercase();
        if scheme == "file" {
            let path = rest.strip_prefix("//").unwrap_or(rest);
            return (!path.is_empty()).then_some(Self::File(path));
        }

        let rest = rest.strip_prefix("//")?;
        match &*scheme {
            "etcd" => rest.split_once('/').map(|(endpoints, key)| Self::Etcd { endpoints, key }),
            // Two slashes end a mount that has slashes of its own.
            "vault" => {
                let (mount, path) = rest.split_once("//").or(rest.split_once('/'))?;
                let is_address = mount.contains([':', '@']);
                (!is_address).then_some(Self::Vault { mount, path })
            }
            // Other programs write a third slash before an ARN.
            "awskms" => Some(Self::Kms(rest.trim_start_matches('/'))),
            "dynamodb" => {
                // A table's ARN has one slash of its own.
                let slashes_in_table = usize::from(rest.starts_with("arn:"));
                let (slash, _) = rest.match_indices('/').nth(slashes_in_table)?;
                Some(Self::DynamoDb { table: &rest[..slash], key: &rest[slash + 1..] })
            }
            "s3" => rest.split_once('/').map(|(bucket, key)| Self::S3 { bucket, key }),
            "dstack" => Some(Self::Dstack(rest)),
            "kbs" => Some(Self::Kbs(rest.strip_prefix('/').unwrap_or(rest))),
            "tpm" => Some(Self::Tpm(rest)),
            _ => None,
        }
    }
}

/// The path, if `url` is `file:PATH`.
pub fn path_of_file_url(url: &str) -> Option<&str> {
    let Url::File(path) = Url::parse(url)? else { return None };
    Some(path)
}

pub(super) fn parse_pcrs(text: &str) -> Option<Vec<u8>> {
    text.split([',', '+']).map(|number| number.trim().parse().ok()).collect()
}

/// An index is written in hexadecimal, as every TPM tool does.
pub(super) fn parse_nv_index(text: &str) -> Option<u32> {
    u32::from_str_radix(text.to_ascii_lowercase().strip_prefix("0x")?, 16).ok()
}
