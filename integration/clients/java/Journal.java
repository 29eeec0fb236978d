import java.io.File;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Writes numbered lines with an hsync after each, until the local file `stop` is there. It reports each. */
public class Journal {
    public static void main(String[] arguments) throws Exception {
        FileSystem fs = FileSystem.get(new Configuration());
        try (FSDataOutputStream out = fs.create(new Path(arguments[0]))) {
            for (int number = 0; !new File("stop").exists(); number++) {
                out.write((number + " " + "x".repeat(number * 7919 % 100_000) + "\n").getBytes(StandardCharsets.UTF_8));
                out.hsync();
                System.out.println(number);
            }
        }
    }
}
