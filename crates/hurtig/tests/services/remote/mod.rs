//! Input, output, cached files, checkpoints and savepoints in S3 and HDFS.

mod files;
mod reading;
mod recovery;
mod store;

/// Runs each of these functions of a [`store::Store`] as two tests.
macro_rules! on_both_stores {
    ($($test:ident)*) => {
        mod s3 {
            $(#[test] fn $test() { super::$test(super::Store::s3(stringify!($test))) })*
        }
        mod hdfs {
            $(#[test] fn $test() { super::$test(super::Store::hdfs(stringify!($test))) })*
        }
    };
}

use on_both_stores;
