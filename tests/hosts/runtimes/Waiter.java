// Waits for input, or for a signal.
public class Waiter {
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
    }
}
