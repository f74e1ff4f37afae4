import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.store.ha.DefaultHAService;

/** Runs a name server and a broker in one process, each from its file. */
public class Standalone {
    public static void main(String[] files) {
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
