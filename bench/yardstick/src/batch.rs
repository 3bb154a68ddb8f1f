//! The inputs and the arithmetic of the batch workloads. All of it is on integers, so that the
//! order of summing changes no result.

use serde::{Deserialize, Serialize};

use crate::{
    generator::{Event, GOLDEN, Generator, mix},
    spec::*,
    tally::Row,
};

pub type Vertex = u64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Point {
    pub x: i64,
    pub y: i64,
}

/// The sum of some points, or with [`Cluster::centre`] their mean.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cluster {
    pub id: u64,
    pub point: Point,
    pub count: i64,
}

impl Generator {
    /// The rank of one of the words of line `i`. Each power of two is as likely as any other.
    #[inline]
    pub fn word(self, i: u64, place: u64) -> u64 {
        let first = 1 << self.draw(i, 2 * place, VOCABULARY_BITS);
        first + self.draw(i, 2 * place + 1, first)
    }

    /// One of `orders`, of which a ninth have no customer. Customers are [`Generator::left`].
    #[inline]
    pub fn order(self, i: u64, orders: u64) -> Event {
        let key = mix(self.draw(i, 0, customers(orders) * 9 / 8));
        Event { key, value: self.draw(i, 3, VALUES) as i64 }
    }

    #[inline]
    pub fn point(self, i: u64) -> Point {
        let coordinate = |field| (self.draw(i, field, SIDE) + self.draw(i, field + 1, SIDE)) as i64;
        Point { x: coordinate(0), y: coordinate(2) }
    }

    pub fn first_centroids(self) -> Vec<Cluster> {
        (0..CLUSTERS).map(|id| Cluster { id, point: self.point(id), count: 0 }).collect()
    }

    /// Edge `i` of a graph of `edges`. Each vertex has one that leaves it.
    #[inline]
    pub fn edge(self, i: u64, edges: u64) -> (Vertex, Vertex) {
        let vertices = vertices(edges);
        let from = if i < vertices { i } else { self.skewed(i, 0, vertices) };
        let to = self.skewed(i, 1, vertices) / ISLANDS * ISLANDS + from % ISLANDS;
        (label(from), label(to))
    }

    #[inline]
    fn skewed(self, i: u64, field: u64, bound: u64) -> u64 {
        let u = self.draw(i, field, 1 << 32);
        (((((u * u) >> 32) * u) >> 32) * bound) >> 32
    }
}

pub fn customers(orders: u64) -> u64 {
    orders / 10
}

pub fn vertices(edges: u64) -> u64 {
    edges / (8 * ISLANDS) * ISLANDS
}

/// Scatters the vertices, so that the hubs are not the smallest ones.
#[inline]
fn label(index: u64) -> Vertex {
    (index + 1).wrapping_mul(GOLDEN) % (1 << 40)
}

impl Point {
    /// This point alone, in the cluster of the nearest centroid. They may be in any order.
    #[inline]
    pub fn assign(self, centroids: &[Cluster]) -> Cluster {
        let ranked = centroids.iter().map(|centroid| {
            let (dx, dy) = (self.x - centroid.point.x, self.y - centroid.point.y);
            (dx * dx + dy * dy) as u64 * CLUSTERS + centroid.id
        });
        Cluster { id: ranked.min().expect("a centroid") % CLUSTERS, point: self, count: 1 }
    }
}

impl Cluster {
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        let point = Point { x: self.point.x + other.point.x, y: self.point.y + other.point.y };
        Self { point, count: self.count + other.count, ..self }
    }

    pub fn centre(self) -> Self {
        Self { point: Point { x: self.point.x / self.count, y: self.point.y / self.count }, ..self }
    }

    pub fn row(self) -> Row {
        [self.id as i64, self.point.x, self.point.y, self.count]
    }
}

/// The next rank of a vertex that has received these shares.
#[inline]
pub fn damped(received: i64) -> i64 {
    (15 * FIRST_RANK + 85 * received) / 100
}

/// Whether a superstep that changed the ranks by this much in all is the last.
pub fn has_converged(change: i64, edges: u64) -> bool {
    change < vertices(edges) as i64 * RANK_TOLERANCE
}
