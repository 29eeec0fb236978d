<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property>
    <name>fs.defaultFS</name>
    <value>hdfs://node1:8020</value>
  </property>
  <!-- Refuse to fall back to TCP. -->
  <property>
    <name>ipc.transport</name>
    <value>rdma</value>
  </property>
  <!-- Only on node3. Elsewhere, every active port is a candidate. -->
  <property>
    <name>ipc.rdma.device@node3</name>
    <value>mlx5_1:1</value>
  </property>
</configuration>
