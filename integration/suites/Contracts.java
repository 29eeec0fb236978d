import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.contract.AbstractContractAppendTest;
import org.apache.hadoop.fs.contract.AbstractContractConcatTest;
import org.apache.hadoop.fs.contract.AbstractContractCreateTest;
import org.apache.hadoop.fs.contract.AbstractContractDeleteTest;
import org.apache.hadoop.fs.contract.AbstractContractGetFileStatusTest;
import org.apache.hadoop.fs.contract.AbstractContractMkdirTest;
import org.apache.hadoop.fs.contract.AbstractContractOpenTest;
import org.apache.hadoop.fs.contract.AbstractContractRenameTest;
import org.apache.hadoop.fs.contract.AbstractContractRootDirectoryTest;
import org.apache.hadoop.fs.contract.AbstractContractSeekTest;
import org.apache.hadoop.fs.contract.AbstractContractSetTimesTest;
import org.apache.hadoop.fs.contract.AbstractFSContract;
import org.junit.Assume;
import org.junit.runner.JUnitCore;
import org.junit.runner.Result;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/** Hadoop's contract tests against the file system at a URL, with what HDFS promises. It names each skipped case. */
public class Contracts {
    static final String[] PROMISED = {
        "test.root-tests-enabled",
        "is-case-sensitive",
        "supports-append",
        "supports-atomic-directory-delete",
        "supports-atomic-rename",
        "supports-block-locality",
        "supports-concat",
        "supports-seek",
        "supports-strict-exceptions",
        "supports-unix-permissions",
        "supports-settimes",
        "supports-getfilestatus",
        "rename-returns-false-if-dest-exists",
        "rename-returns-false-if-source-missing",
    };

    static URI url;

    public static void main(String[] arguments) {
        url = URI.create(arguments[0]);
        JUnitCore junit = new JUnitCore();
        junit.addListener(new RunListener() {
            @Override
            public void testAssumptionFailure(Failure skipped) {
                System.out.println("skipped " + skipped.getTestHeader() + ": " + skipped.getMessage());
            }

            @Override
            public void testFailure(Failure failure) {
                System.out.println("FAILED " + failure.getTestHeader() + ": " + failure.getTrimmedTrace());
            }
        });
        Result result = junit.run(Contracts.class.getClasses());
        System.out.println(url.getScheme() + ": " + result.getRunCount() + " run, " + result.getFailureCount() + " failed");
        System.exit(result.wasSuccessful() ? 0 : 1);
    }

    static class Contract extends AbstractFSContract {
        Contract(Configuration conf) {
            super(conf);
            for (String promise : PROMISED) {
                conf.setBoolean("fs.contract." + promise, true);
            }
            // These are up to Hadoop's own client for each protocol.
            conf.setBoolean("fs.contract.supports-seek-on-closed-file", getScheme().equals("webhdfs"));
            conf.setBoolean("fs.contract.supports-available-on-closed-file", getScheme().equals("webhdfs"));
            conf.setBoolean("fs.contract.rejects-seek-past-eof", getScheme().equals("hdfs"));
            conf.setBoolean("fs.contract.supports-hflush", getScheme().equals("hdfs"));
            conf.setBoolean("fs.contract.supports-hsync", getScheme().equals("hdfs"));
        }

        @Override
        public FileSystem getTestFileSystem() throws IOException {
            return FileSystem.get(url, getConf());
        }

        @Override
        public String getScheme() {
            return url.getScheme();
        }

        @Override
        public Path getTestPath() {
            return new Path("/test");
        }
    }

    public static class Create extends AbstractContractCreateTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class Open extends AbstractContractOpenTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class Seek extends AbstractContractSeekTest {
        @Override
        public void testNegativeSeek() throws Throwable {
            Assume.assumeFalse("the client throws another exception, with no request", url.getScheme().equals("webhdfs"));
            super.testNegativeSeek();
        }

        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class Mkdir extends AbstractContractMkdirTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class Delete extends AbstractContractDeleteTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class Rename extends AbstractContractRenameTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class Append extends AbstractContractAppendTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class Concat extends AbstractContractConcatTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class GetFileStatus extends AbstractContractGetFileStatusTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class RootDirectory extends AbstractContractRootDirectoryTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }

    public static class SetTimes extends AbstractContractSetTimesTest {
        @Override
        protected AbstractFSContract createContract(Configuration conf) {
            return new Contract(conf);
        }
    }
}
