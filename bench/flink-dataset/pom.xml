<!-- Only lists what to download: the last release line of Flink that has the DataSet API. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>hurtig</groupId>
  <artifactId>flink-dataset</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.flink</groupId>
      <artifactId>flink-clients</artifactId>
      <version>1.20.3</version>
    </dependency>
  </dependencies>
</project>
