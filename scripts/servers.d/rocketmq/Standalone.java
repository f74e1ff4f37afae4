import java.lang.reflect.Field;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.store.ha.DefaultHAService;

/** Runs a name server and a broker in one process, each from its file. */
public class Standalone {
    public static void main(String[] files) throws ReflectiveOperationException {
        // The numbers of a server's own requests overflow once it has served a billion.
        Field counter = RemotingCommand.class.getDeclaredField("requestId");
        counter.setAccessible(true);
        ((AtomicInteger) counter.get(null)).set(Integer.MIN_VALUE);

        NamesrvStartup.main(new String[] {"-c", files[0]});
        BrokerStartup.main(new String[] {"-c", files[1]});
    }

    /** Leaves out the replication port, which would bind every interface. */
    public static class NoReplicas extends DefaultHAService {
        @Override
        public void start() {
            groupTransferService.start();
        }
    }
}
