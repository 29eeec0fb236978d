<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property>
    <name>dfs.namenode.name.dir</name>
    <value>/srv/verbline/name</value>
  </property>
  <property>
    <name>dfs.datanode.data.dir</name>
    <value>/disk1/verbline,/disk2/verbline</value>
  </property>
  <property>
    <name>dfs.replication</name>
    <value>2</value>
  </property>
</configuration>
