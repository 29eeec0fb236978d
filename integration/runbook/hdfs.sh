# shellcheck shell=bash
# An HDFS to move data from, at hdfs://old:8020, and Hadoop's client. JARS is the folder of its jars.

run_java() { java -Xmx512m -XX:TieredStopAtLevel=1 -cp "$HOME/old:$JARS/*" "$@"; }

hadoop() {
    case $1 in
    fs) run_java org.apache.hadoop.fs.FsShell "${@:2}" ;;
    distcp) run_java org.apache.hadoop.tools.DistCp "${@:2}" ;;
    esac
}

start_hdfs() {
    mkdir -p old/webapps/{hdfs,datanode,secondary,static}
    for setting in fs.defaultFS=hdfs://old:8020 "hadoop.tmp.dir=$HOME/old/state" dfs.replication=1 \
        dfs.blocksize=4m dfs.webhdfs.enabled=false; do
        echo "<property><name>${setting%%=*}</name><value>${setting#*=}</value></property>"
    done | sed '1i <configuration>' | sed '$a </configuration>' | tee old/core-site.xml >old/hdfs-site.xml
    cat >old/log4j.properties <<'END'
log4j.rootLogger=ERROR,out
log4j.logger.org.apache.hadoop.mapreduce.Job=INFO
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.target=System.err
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
END
    local server=org.apache.hadoop.hdfs.server
    run_java $server.namenode.NameNode -format >old/log 2>&1
    run_java $server.namenode.NameNode >>old/log 2>&1 &
    run_java $server.datanode.DataNode >>old/log 2>&1 &
    wait_until hadoop fs -put -f hosts /hosts 2>>old/log
}
