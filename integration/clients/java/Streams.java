import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.Random;
import java.util.zip.CRC32C;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;

/** Flushes, appends, reads of an open file and the recovery of a lease, with each kind of checksum. */
public class Streams {
    static final Random RANDOM = new Random(1);

    public static void main(String[] arguments) throws Exception {
        for (String[] checksums : new String[][] {{"CRC32C", "512"}, {"CRC32", "4096"}, {"NULL", "512"}}) {
            Configuration conf = new Configuration();
            conf.set("dfs.checksum.type", checksums[0]);
            conf.set("dfs.bytes-per-checksum", checksums[1]);
            conf.set("dfs.blocksize", "1m");
            conf.set("dfs.checksum.combine.mode", "COMPOSITE_CRC");
            check(FileSystem.newInstance(conf), FileSystem.newInstance(conf), new Path("/" + checksums[0]));
        }
    }

    static void check(FileSystem writer, FileSystem reader, Path file) throws Exception {
        ByteArrayOutputStream written = new ByteArrayOutputStream();
        try (FSDataOutputStream out = writer.create(file)) {
            for (int length : new int[] {1, 700, 0, 323, 2_500_000, 5}) {
                write(out, written, length);
                out.hflush();
                expect(reader, file, written);
            }
            ((HdfsDataOutputStream) out).hsync(EnumSet.of(HdfsDataOutputStream.SyncFlag.UPDATE_LENGTH));
            require(reader.getFileStatus(file).getLen() == written.size(), "hsync has not updated the length");
        }
        for (int length : new int[] {0, 3, 1_100_000}) {
            try (FSDataOutputStream out = writer.append(file)) {
                write(out, written, length);
            }
            expect(reader, file, written);
        }

        CRC32C crc = new CRC32C();
        crc.update(written.toByteArray());
        int composite = ByteBuffer.wrap(reader.getFileChecksum(file).getBytes()).getInt();
        require(composite == (int) crc.getValue(), "the composite CRC is not that of the bytes");

        FSDataOutputStream abandoned = writer.append(file);
        write(abandoned, written, 999);
        abandoned.hflush();
        while (!((DistributedFileSystem) reader).recoverLease(file)) {
            Thread.sleep(50);
        }
        require(reader.getFileStatus(file).getLen() == written.size(), "the recovery has lost bytes");
        expect(reader, file, written);
    }

    static void write(FSDataOutputStream out, ByteArrayOutputStream written, int length) throws Exception {
        byte[] bytes = new byte[length];
        RANDOM.nextBytes(bytes);
        out.write(bytes);
        written.write(bytes);
    }

    static void expect(FileSystem reader, Path file, ByteArrayOutputStream written) throws Exception {
        byte[] all = written.toByteArray();
        try (FSDataInputStream in = reader.open(file)) {
            require(Arrays.equals(in.readAllBytes(), all), file + " differs at " + all.length + " bytes");
            for (int round = 0; round < 20; round++) {
                int start = RANDOM.nextInt(all.length);
                byte[] part = new byte[1 + RANDOM.nextInt(Math.min(all.length - start, 70_000))];
                in.readFully(start, part);
                require(Arrays.equals(part, Arrays.copyOfRange(all, start, start + part.length)), "a part differs");
            }
        }
    }

    static void require(boolean holds, String problem) {
        if (!holds) {
            throw new AssertionError(problem);
        }
    }
}
