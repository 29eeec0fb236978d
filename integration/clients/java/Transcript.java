import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.ToolRunner;

/** Runs the commands of a transcript through Hadoop's shell, in one JVM, and prints a new transcript. */
public class Transcript {
    static final Pattern COMMAND = Pattern.compile("(?:\\((\\w+)\\) )?\\$ (?:hadoop fs )?(.*?)(?: <<< (.*))?");
    static final Pattern WORD = Pattern.compile("'([^']*)'|(\\S+)");
    static final PrintStream OUT = System.out;

    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Paths.get(arguments[0]))) {
            Matcher command = COMMAND.matcher(line);
            if (line.startsWith("##")) {
                OUT.println(line);
            } else if (command.matches()) {
                OUT.println(line);
                if ("local".equals(command.group(1))) {
                    Process bash = new ProcessBuilder("bash", "-c", command.group(2)).start();
                    OUT.write(bash.getInputStream().readAllBytes());
                    bash.waitFor();
                } else {
                    run(command.group(1) == null ? "root" : command.group(1), command.group(2), command.group(3));
                }
            }
        }
    }

    static void run(String name, String command, String input) throws Exception {
        List<String> words = new ArrayList<>();
        for (Matcher word = WORD.matcher(command); word.find(); ) {
            words.add(word.group(1) == null ? word.group(2) : word.group(1));
        }
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        ByteArrayOutputStream errors = new ByteArrayOutputStream();
        System.setIn(new ByteArrayInputStream((input + "\n").getBytes(StandardCharsets.UTF_8)));
        System.setOut(new PrintStream(output, true));
        System.setErr(new PrintStream(errors, true));
        UserGroupInformation user = UserGroupInformation.createRemoteUser(name);
        PrivilegedExceptionAction<Integer> shell =
                () -> ToolRunner.run(new Configuration(), new FsShell(), words.toArray(new String[0]));
        int status = user.doAs(shell);
        FileSystem.closeAllForUGI(user);

        OUT.print(shortened(output.toString(StandardCharsets.UTF_8)));
        for (String line : errors.toString(StandardCharsets.UTF_8).lines().toList()) {
            if (line.startsWith("Usage: hadoop fs")) {
                OUT.println("2> <usage of all commands>");
                break;
            }
            OUT.println("2> " + line);
        }
        OUT.println("[exit " + (status & 0xff) + "]");
    }

    static String shortened(String output) {
        if (output.length() == 1024) {
            String ends = output.substring(0, 14) + " ... " + output.substring(1010);
            return "<1024 bytes: " + ends.replace("\n", "\\n") + ">\n";
        }
        return output.isEmpty() || output.endsWith("\n") ? output : output + "<no newline>\n";
    }
}
