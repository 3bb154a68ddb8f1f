//! The client for each scheme, set up from the job's settings and the environment.

use std::sync::{Arc, Mutex};

use object_store::ObjectStore;

use super::{Objects, Reply, explain};
use crate::{
    basics::{
        config::{Config, S3Settings},
        error::Error,
        lock::lock,
        path::{RemoteAddress, Service},
    },
    storage::bucket::Store,
};

const NAME_NODE: &str =
    "give the name node as `hdfs://host:port`, or name it in the files of `HADOOP_CONF_DIR`";

type Client = Arc<dyn ObjectStore>;

/// Each has its connections and its temporary credentials, so all of a store's users share one.
static CLIENTS: Mutex<Vec<((String, S3Settings), Client)>> = Mutex::new(Vec::new());

pub(in crate::storage) fn connect(
    address: &RemoteAddress<'_>,
    config: &Config,
) -> Result<Arc<dyn Store>, Error> {
    let (wanted, mut clients) = ((address.root(), config.s3().clone()), lock(&CLIENTS));
    let client = match clients.iter().find(|(own, _)| *own == wanted) {
        Some((_, client)) => Arc::clone(client),
        None => {
            let client = build(address, config).map_err(|cause| {
                let error = Error::invalid(format!("cannot use {}", wanted.0));
                let (error, remedy) = (error.caused_by(explain(cause)), NAME_NODE.to_owned());
                if address.service == Service::Hdfs { error.with_note(remedy) } else { error }
            })?;
            clients.push((wanted, Arc::clone(&client)));
            client
        }
    };
    Ok(Arc::new(Objects {
        client,
        root: address.root().into(),
        is_immutable: address.service != Service::Hdfs,
    }))
}

#[cfg_attr(not(feature = "s3"), expect(unused_variables, reason = "only S3 has settings"))]
fn build(address: &RemoteAddress<'_>, config: &Config) -> Reply<Client> {
    let _runtime = super::RUNTIME.enter();
    match address.service {
        #[cfg(feature = "s3")]
        Service::S3 => s3(address.authority, config.s3()),
        #[cfg(feature = "hdfs")]
        Service::Hdfs => hdfs(address),
        #[cfg(feature = "gcs")]
        Service::Gcs => {
            let builder = object_store::gcp::GoogleCloudStorageBuilder::from_env();
            Ok(Arc::new(builder.with_url(address.root()).build()?))
        }
        #[cfg(feature = "azure")]
        Service::Azure => {
            let builder = object_store::azure::MicrosoftAzureBuilder::from_env();
            Ok(Arc::new(builder.with_url(address.root()).build()?))
        }
        #[cfg(not(all(feature = "s3", feature = "hdfs", feature = "gcs", feature = "azure")))]
        _ => unreachable!("an address is remote only if its scheme's feature is on"),
    }
}

#[cfg(feature = "hdfs")]
fn hdfs(address: &RemoteAddress<'_>) -> Reply<Client> {
    let mut builder = hdfs_native_object_store::HdfsObjectStoreBuilder::new();
    // Without one, it takes `fs.defaultFS` from Hadoop's own settings.
    if !address.authority.is_empty() {
        builder = builder.with_url(address.root());
    }
    // With a port it is one name node. Waiting for another to take over would take minutes.
    if address.authority.contains(':') {
        builder = builder.with_config([("dfs.client.failover.max.attempts", "2")]);
    }
    Ok(Arc::new(builder.with_io_runtime(super::RUNTIME.handle().clone()).build()?))
}

#[cfg(feature = "s3")]
fn s3(bucket: &str, settings: &S3Settings) -> Reply<Client> {
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};

    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    match (&settings.access_key, &settings.secret_key) {
        (None, None) => {}
        // Given like this, they are not mixed with a session token from the environment.
        (Some(id), Some(secret)) => {
            let (key_id, secret_key) = (id.expose().to_owned(), secret.expose().to_owned());
            let credential = AwsCredential { key_id, secret_key, token: None };
            let provider = object_store::StaticCredentialProvider::new(credential);
            builder = builder.with_credentials(Arc::new(provider));
        }
        _ => {
            let source = "set both `s3.access-key` and `s3.secret-key`, or neither".into();
            return Err(object_store::Error::Generic { store: "S3", source });
        }
    }
    if let Some(region) = &settings.region {
        builder = builder.with_region(region);
    }
    let from_environment =
        [Key::S3Endpoint, Key::Endpoint].map(|own| builder.get_config_value(&own));
    let given = settings.endpoint.clone();
    let Some(endpoint) = given.into_iter().chain(from_environment.into_iter().flatten()).next()
    else {
        let is_hosted = !settings.is_path_style.unwrap_or(bucket.contains('.'));
        return Ok(Arc::new(builder.with_virtual_hosted_style_request(is_hosted).build()?));
    };
    let (scheme, host) = endpoint.split_once("://").unwrap_or(("https", &endpoint));
    let is_hosted = settings.is_path_style == Some(false);
    let endpoint = if is_hosted {
        format!("{scheme}://{bucket}.{host}")
    } else {
        format!("{scheme}://{host}")
    };
    let builder = builder.with_config(Key::S3Endpoint, endpoint).with_allow_http(scheme == "http");
    Ok(Arc::new(builder.with_virtual_hosted_style_request(is_hosted).build()?))
}
