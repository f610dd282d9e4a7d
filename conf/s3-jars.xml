<!-- The jars for s3a://. hadoop-aws must equal the Hadoop inside Spark, which is 3.5.0 for Spark 4.3. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>elemspark</groupId>
  <artifactId>s3-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-aws</artifactId>
      <version>3.5.0</version>
    </dependency>
  </dependencies>
</project>
