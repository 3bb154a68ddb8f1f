<!-- Only lists what to download. Flink itself comes from where the other workloads get it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>hurtig</groupId>
  <artifactId>flink-kafka</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.flink</groupId>
      <artifactId>flink-connector-kafka</artifactId>
      <version>5.0.0-2.2</version>
    </dependency>
  </dependencies>
</project>
